//! Asking the model for a session's title.

use super::job::{Job, Urgency};
use super::setup::Setup;
use crate::app::services::Services;
use crate::chat::{Message, MessageId, Role, StopReason, Usage, printable};
use crate::engine::{TurnEvent, TurnId};
use crate::store::{ModelTitle, Session};

/// It names no number of words, which small models would give as the title.
const REQUEST: &str =
    "Write a short title that names the topic above, in the same language. Write only the title.";
const TOKEN_LIMIT: usize = 40;
const MOST_WORDS: usize = 10;
const MOST_CHARS: usize = 60;
/// A session that has no title after this many questions keeps its first words.
const TRIES: usize = 3;
/// In bytes. A greeting has no topic yet, and a model would invent one.
const LONGEST_GREETING: usize = 8;

#[derive(Default)]
pub(super) struct Titler {
    /// With the messages that it reads.
    job: Option<(Job, Vec<MessageId>)>,
}

impl Titler {
    /// For when a reply has ended in a window filled like this.
    pub fn after_reply(
        &mut self,
        session: &Session,
        setup: &Setup,
        usage: &Usage,
        with: &mut Services,
    ) {
        // A server may charge for each request, and the user did not ask for this one.
        let is_free = with.interactive && with.models.abilities().runs_idle_jobs;
        let is_allowed = is_free && with.defaults.config().titles && !setup.effective().raw;
        let branch = session.tree.branch();
        let mut questions = branch.iter().filter(|message| message.role == Role::User);
        let is_young = questions.clone().nth(TRIES).is_none();
        let has_topic =
            questions.any(|it| it.text.len() > LONGEST_GREETING || !it.spans.is_empty());
        let has_one = session.name.is_some() || session.model_title().is_some();
        if !is_allowed || has_one || self.job.is_some() || !is_young || !has_topic {
            return;
        }
        let mut prompt = setup.branch_prompt(session, with);
        prompt.conversation.push(Role::User, REQUEST);
        prompt.conversation.uncut = usage.hidden.is_empty() && usage.excerpted.is_empty();
        let job = Job::start(prompt.conversation, TOKEN_LIMIT, Urgency::Idle(prompt.cache), with);
        self.job = Some((job, branch.iter().map(|message| message.id).collect()));
    }

    pub fn is_running(&self) -> bool {
        self.job.is_some()
    }

    pub fn owns(&self, turn: TurnId) -> bool {
        self.job.as_ref().is_some_and(|(job, _)| job.is(turn))
    }

    /// A failure is not worth telling: the first words still name the session.
    pub fn on_event(&mut self, event: &TurnEvent, session: &mut Session, with: &mut Services) {
        let Some(reply) = self.job.as_mut().and_then(|(job, _)| job.follow(event)) else { return };
        let text = reply.ok().as_ref().and_then(title_in);
        if let (Some((_, sources)), Some(text)) = (self.job.take(), text) {
            session.set_model_title(ModelTitle { text, sources });
            with.persistence.save_soon();
        }
    }

    pub fn cancel(&mut self, with: &mut Services) {
        self.job.take().into_iter().for_each(|(job, _)| job.cancel(with));
    }
}

/// `None` if the model wrote something else, as small ones often do.
fn title_in(reply: &Message) -> Option<String> {
    let mut answer = reply.split_reasoning().answer;
    if reply.reply.as_ref()?.stop == Some(StopReason::Limit) {
        answer = answer.rsplit_once('\n')?.0;
    }
    let is_wrapping = |c: char| c.is_whitespace() || "\"'`*#_.“”‘’«»「」《》。".contains(c);
    let mut lines =
        answer.lines().map(|line| line.trim_start_matches("1. ").trim_matches(is_wrapping));
    let line = lines.find(|line| !line.is_empty() && !line.ends_with(':'))?;
    let labelled = line.split_once(':').filter(|(label, _)| label.to_lowercase().contains("title"));
    let line = printable(labelled.map_or(line, |(_, title)| title.trim_matches(is_wrapping)));
    let words: Vec<_> = line.split_whitespace().collect();
    let title = words.join(" ");
    let is_short = words.len() <= MOST_WORDS && title.chars().count() <= MOST_CHARS;
    let echoes = REQUEST.to_lowercase().contains(&format!(" {}", title.to_lowercase()));
    (is_short && !echoes && title.contains(char::is_alphanumeric)).then_some(title)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_of_the_request_is_no_title() {
        let title = |text| {
            let reply = Some(Default::default());
            title_in(&Message { reply, ..Message::new(None, Role::Assistant, text) })
        };
        assert_eq!(title("A Short Title"), None);
        assert_eq!(title("1. A Short Story").as_deref(), Some("A Short Story"));
    }
}
