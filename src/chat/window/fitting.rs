//! Chooses a window's cut and its recalled passages, each of which depends on the other.

use super::{Layout, Planner, is_unstarted, new_cut, room_wanted};
use crate::chat::prompter::Encoded;
use crate::chat::recall::{Found, PLENTY, Query, Search, Sight};
use crate::chat::source::{Origin, Source};
use crate::chat::{Conversation, Cut, Message, Part, PromptError, Role};

type Fitted = Result<(Cut, Encoded), PromptError>;

pub struct Fitting<'a, 'b> {
    planner: Planner<'b>,
    conversation: &'b Conversation,
    layout: &'b mut dyn Layout<'a>,
}

impl<'a, 'b> Fitting<'a, 'b> {
    pub fn new(
        planner: Planner<'b>,
        conversation: &'b Conversation,
        layout: &'b mut dyn Layout<'a>,
    ) -> Self {
        Self { planner, conversation, layout }
    }

    /// Leaves what the open reply has recalled in the layout.
    pub fn fit(mut self, inherited: Cut, reserve: usize) -> Fitted {
        if self.conversation.uncut {
            return self.under(inherited);
        }
        if is_unstarted(self.conversation) {
            return self.before_reply(inherited, reserve);
        }
        let Some(encoded) = self.within(inherited, 1)? else {
            self.forget_since(self.reply().text.len());
            let bare = self.under(self.layout.next_cut(inherited, 0)?)?;
            return self.recall_at_swap(inherited, bare);
        };
        // The user has typed the start of this reply, so its question has had no search yet.
        let is_new = self.reply().tokens().is_empty()
            && self.layout.passages().own.is_empty()
            && inherited.offset == 0
            && !self.conversation.raw;
        if is_new {
            self.recall_in_free_room((inherited, encoded))
        } else {
            Ok((inherited, encoded))
        }
    }

    fn reply(&self) -> &'b Message {
        &self.conversation.messages[self.conversation.messages.len() - 1]
    }

    fn budget(&self) -> usize {
        self.planner.recall_budget(self.conversation, self.layout.kept())
    }

    fn forget_since(&mut self, offset: usize) {
        self.layout.passages_mut().recall(&[], offset);
    }

    /// The window under `cut`, if it leaves `room` tokens free.
    fn within(&self, cut: Cut, room: usize) -> Result<Option<Encoded>, PromptError> {
        self.planner.within(&*self.layout, cut, self.planner.size - room)
    }

    /// The window under `cut`, or its refusal.
    fn under(&self, cut: Cut) -> Fitted {
        if let Some(encoded) = self.within(cut, 1)? {
            return Ok((cut, encoded));
        }
        let (needed, size) = (self.planner.describe_length(&*self.layout, cut)?, self.planner.size);
        Err(match self.conversation.uncut {
            true => PromptError::PromptTooLong { needed, size },
            false => PromptError::MessageTooLong { needed, kept: self.layout.kept(), size },
        })
    }

    fn before_reply(&mut self, inherited: Cut, reserve: usize) -> Fitted {
        let (size, raw) = (self.planner.size, self.conversation.raw);
        self.forget_since(0);
        let mut room = room_wanted(reserve, size);
        if reserve > 0 && inherited != Cut::default() && !raw {
            // Room is made while the user reads, so that no swap waits on the last word typed.
            let usual = self.budget().min(PLENTY);
            room = room.max(usual + room.clamp(size / 16, size / 8) * usual.min(1));
        }
        let (cut, bare) = self.make_room(self.with_question(inherited)?, room, 0)?;
        if raw {
            let has_swapped = cut != inherited;
            return if has_swapped {
                self.recall_at_swap(inherited, (cut, bare))
            } else {
                Ok((cut, bare))
            };
        }

        let found = self.search_for_question(cut, self.budget());
        if found.quotes.is_empty() {
            return Ok((cut, bare));
        }
        self.layout.passages_mut().recall(&found.quotes, 0);
        if let Some(encoded) = self.within(cut, size / 16)? {
            return Ok((cut, encoded));
        }
        self.forget_since(0);
        let room = self.budget() + size / 16;
        let bare = self.make_room(cut, room, if found.beats_window { room } else { 0 })?;
        self.recall_in_free_room(bare)
    }

    /// Brings back the question that a long reply lost, now that its call has a result.
    fn with_question(&self, cut: Cut) -> Result<Cut, PromptError> {
        let turn = self.layout.composer().and_then(|composer| composer.turns().last());
        let earlier =
            Cut { message: turn.map_or(cut.message, |it| it.start.min(cut.message)), ..cut };
        Ok(if earlier != cut && self.within(earlier, 1)?.is_some() { earlier } else { cut })
    }

    /// The window under `from` if it leaves `room`, or else under a later cut. See
    /// [`Layout::next_cut`] for what is `needed`.
    fn make_room(&self, from: Cut, room: usize, needed: usize) -> Fitted {
        if let Some(encoded) = self.within(from, room)? {
            return Ok((from, encoded));
        }
        // Dropping only the passages of earlier questions keeps all before the first in the cache.
        let shed = new_cut(self.conversation, from.message, from.skip);
        let has_passages = self.conversation.messages[from.reply..]
            .iter()
            .any(|message| message.reply.as_ref().is_some_and(|reply| !reply.recalled.is_empty()));
        if has_passages
            && (from.skip == 0 || self.layout.clipped(shed) == self.layout.clipped(from))
            && let Some(encoded) = self.within(shed, room)?
        {
            return Ok((shed, encoded));
        }
        let cut = self.layout.next_cut(from, needed)?;
        let changes_nothing = cut == shed && !has_passages && from.skip == 0;
        self.under(if changes_nothing { from } else { cut })
    }

    /// Adds as much for the question as the window has room for.
    fn recall_in_free_room(&mut self, (cut, bare): (Cut, Encoded)) -> Fitted {
        let size = self.planner.size;
        let free = (size - bare.tokens.len()).saturating_sub(size / 32);
        let found = self.search_for_question(cut, self.budget().min(free));
        self.layout.passages_mut().recall(&found.quotes, 0);
        if !found.quotes.is_empty()
            && let Some(encoded) = self.within(cut, 1)?
        {
            return Ok((cut, encoded));
        }
        self.forget_since(0);
        Ok((cut, bare))
    }

    /// Recalls by what was just written. The passages take their room from the newer half, so that
    /// the window is no fuller, and its standby no larger, than without them.
    fn recall_at_swap(&mut self, from: Cut, (cut, bare): (Cut, Encoded)) -> Fitted {
        let (reply, size) = (self.reply(), self.planner.size);
        // A standby must know the query when it starts, an eighth of the window before the swap.
        // A server, whose replies have `pieces`, has no standby.
        let is_local = reply.reply.as_ref().is_none_or(|reply| reply.pieces.is_empty());
        let records = reply.tokens();
        let unknown =
            records.get(records.len().saturating_sub(if is_local { size / 8 } else { 0 }));
        let known = unknown.map_or(reply.text.len(), |record| record.range().start);
        let known = &reply.text[..reply.text.floor_char_boundary(known)];

        let sight = self.layout.sight(cut);
        let mut query = Query::of_end(known);
        query.add_context(self.question(&sight));
        // An answer from documents needs them to its end.
        let messages = &self.conversation.messages;
        let cites = self.layout.passages().own.last().is_some_and(|passage| {
            messages.iter().any(|it| it.id == passage.message && passage.source(it).is_some())
        });
        let budget =
            (self.budget() / if cites { 1 } else { 2 }).min((size - bare.tokens.len()) / 2);
        let is_clipped = self.layout.clipped(cut) == Some(messages.len() - 1);
        let written = if is_clipped { cut.skip.min(known.len()) } else { 0 };
        let found = self.search(cut, &sight, &query, budget, Some(written));
        if found.quotes.is_empty() {
            return Ok((cut, bare));
        }

        self.layout.passages_mut().recall(&found.quotes, reply.text.len());
        let later = self.layout.next_cut(from, 0)?;
        let loses_question = later.message > cut.message && later.message == messages.len() - 1;
        if (self.conversation.raw || !loses_question)
            && let Some(encoded) = self.within(later, size / 8)?
        {
            return Ok((later, encoded));
        }
        self.forget_since(reply.text.len());
        Ok((cut, bare))
    }

    fn search_for_question(&self, cut: Cut, budget: usize) -> Found {
        let sight = self.layout.sight(cut);
        if budget == 0 || sight.hides_nothing() {
            return Found::default();
        }
        self.search(cut, &sight, &self.question(&sight), budget, None)
    }

    /// At a swap, `written` is the bytes of the open reply that may come back.
    fn search(
        &self,
        cut: Cut,
        sight: &Sight,
        query: &Query,
        budget: usize,
        written: Option<usize>,
    ) -> Found {
        let Conversation { messages, raw, recall, is_aside, .. } = self.conversation;
        let Some(recall) = recall.as_ref().filter(|_| !is_aside && !sight.hides_nothing()) else {
            return Found::default();
        };
        let present = self.layout.passages().under(cut, sight);
        let present: Vec<_> = present.into_iter().flat_map(|it| it.quotes).collect();
        let about = self.layout.composer().and_then(|composer| {
            composer
                .excerpted(cut)
                .pop()
                .filter(|it| composer.turns().last().is_some_and(|turn| turn.contains(it)))
        });
        recall.find(&Search {
            messages,
            raw: *raw,
            written: written.unwrap_or(0),
            query,
            sight,
            present: &present,
            about,
            is_typed: written.is_none(),
            budget,
            count: &|text| self.planner.count(text),
        })
    }

    /// The last question, with the calls that it led to and the question that it follows up.
    fn question(&self, sight: &Sight) -> Query {
        let messages = &self.conversation.messages;
        let mut questions = (0..messages.len()).rev().filter(|&it| messages[it].role == Role::User);
        let Some(last) = questions.next() else { return Query::default() };
        let words = |depth: usize| {
            let seen = sight.partial.iter().find(|(partial, _)| *partial == depth);
            own_words(&messages[depth], seen.filter(|_| !self.conversation.raw).map(|it| &it.1[..]))
        };
        let mut query = Query::of(&words(last));
        if query.is_follow_up()
            && let Some(before) = questions.next()
        {
            query.add_context(Query::of(&words(before)));
        }
        for part in messages[last..messages.len() - 1].iter().flat_map(|message| message.parts()) {
            if let Part::ToolCall(call) = part {
                query.add_context(Query::of(&call.arguments));
            }
        }
        query
    }
}

/// A message's text without its files. Of a paste that is `seen` in part, only that.
fn own_words(message: &Message, seen: Option<&[std::ops::Range<usize>]>) -> String {
    let mut texts = Vec::new();
    for source in Source::all_in(message) {
        match (source.origin, seen) {
            (Origin::File(_) | Origin::Result(_), _) => {}
            (_, None) => texts.push(source.text),
            (_, Some(seen)) => texts.extend(seen.iter().filter_map(|range| {
                source.text.get(range.start.checked_sub(source.start)?..range.end - source.start)
            })),
        }
    }
    // The `@path` that attached a file would match all of it.
    let has_files = message.files().next().is_some();
    let words = texts.join("\n\n");
    let words = words.split_inclusive(char::is_whitespace);
    words.filter(|word| !(has_files && word.starts_with('@'))).collect()
}
