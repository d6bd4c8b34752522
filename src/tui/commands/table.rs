//! The commands. To add one, add a row here and an arm in `shell/perform.rs`.

use super::{Command, Scope};
use crate::chat::MessageId;
use crate::store::SessionId;
use crate::tui::composer::{Edit, Motion};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Stop,
    Interrupt,
    Quit,
    EndOfInput,
    Suspend,
    Repaint,
    Help,
    Palette,
    /// A whole slash command, as it was typed.
    Typed,
    Tune,
    Select,
    TogglePanel,
    PageUp,
    PageDown,
    Top,
    Bottom,
    /// Back to the composer, and to the end of the transcript.
    WatchReply,

    New,
    Open,
    Save,
    Session(SessionAction),
    Find,
    Window,
    Template,
    EditSystem,
    /// The text from the editor that `EditSystem` opens.
    SaveSystem,
    Model,
    /// Takes the argument as a model's spec, even if no list has it.
    LoadModel,
    SearchModels,
    Profile,
    Set,
    Reset,
    System,
    ContextSize,
    Keep,
    Think,
    AnswerNow,
    Endless,
    Raw,
    ShowReasoning,
    ShowSource,
    Theme,
    Mouse,

    Recall,
    /// Of this reply, or else of the selected or the latest one.
    Recalled(Option<MessageId>),
    /// These bytes of the message.
    ShowPassage(MessageId, usize, usize),
    Summary,
    SaveSummary,
    Compact,
    Note,
    SaveNote,
    ReadWhole,
    Tools,
    Approve(Verdict),
    /// The argument is the JSON for the call that this question is about.
    RunEdited(u64),
    Serve,

    Regenerate,
    EditMessage,
    Continue,
    PreviousSibling,
    NextSibling,
    Fork,
    Pin,
    Delete,
    Undelete,
    Copy,
    CopyCode,
    CopyBlock(Block),
    SaveCode,
    /// The argument is the file. It asks first if that exists.
    SaveBlock(Block),
    OverwriteWithBlock(Block),
    Correct,
    TakeOut,

    Slide(i32),
    ResetSetting,
    Pause,
    Step,
    Preset,
    /// Asks first if the name is taken.
    SavePreset,
    WritePreset,
    BreakLoop,

    Inspect,
    Compare,
    Sideways(isize),
    Doubt(isize),
    Take(usize),

    Send,
    SaveEdit,
    Editor,
    /// A path from the list that `@` opens.
    Attach,
    PasteClipboard,
    Edit(Edit),

    Previous,
    Next,
    Choose,
}

impl Action {
    /// It moves within a view, or takes what is there.
    pub fn is_navigation(self) -> bool {
        use Action::*;
        matches!(self, PageUp | PageDown | Top | Bottom | Previous | Next | Choose | Edit(_))
            || matches!(self, Sideways(_) | Doubt(_) | Take(_))
    }

    /// How far it scrolls a view that shows `page` rows. The view stops at its own ends.
    pub fn scrolled_rows(self, page: usize) -> Option<isize> {
        const PAST_THE_END: isize = 1 << 30;
        Some(match self {
            Self::Previous => -1,
            Self::Next => 1,
            Self::PageUp => -(page as isize),
            Self::PageDown => page as isize,
            Self::Top | Self::Edit(Edit::Go(Motion::LineStart)) => -PAST_THE_END,
            Self::Bottom | Self::Edit(Edit::Go(Motion::LineEnd)) => PAST_THE_END,
            _ => return None,
        })
    }
}

/// An answer to a tool call that waits for approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Once,
    Session,
    Edit,
    Deny,
}

/// One of a message's code blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub message: MessageId,
    pub index: usize,
}

/// Without an id, these are for the session selected in the sidebar, or else the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionAction {
    Focus,
    Sidebar,
    Search,
    /// The argument is the text to show in the message.
    OpenAt(SessionId, Option<MessageId>),
    /// The same, in the current session.
    ShowMatch(MessageId),
    Rename(Option<SessionId>),
    /// Asks first.
    Delete(Option<SessionId>),
    /// The argument is its label.
    Erase(SessionId),
    Export,
    Import,
}

const KEYS_ONLY: Option<&str> = None;
const SLASH: Option<&str> = Some("");

macro_rules! table {
    ($($scope:ident { $($action:expr, $name:literal, $argument:expr, $keys:literal, $help:literal;)* })*) => {
        pub static COMMANDS: &[Command] = {
            use Action::*;
            &[$($(Command {
                action: $action,
                scope: Scope::$scope,
                name: $name,
                argument: $argument,
                keys: $keys,
                help: $help,
            },)*)*]
        };
    };
}

const fn go(motion: Motion) -> Action {
    Action::Edit(Edit::Go(motion))
}

const fn delete(motion: Motion) -> Action {
    Action::Edit(Edit::Delete(motion))
}

table! {
    Anywhere {
        Help, "help", SLASH, "f1", "Show every key and command";
        Palette, "palette", KEYS_ONLY, "ctrl+p", "Search the commands";
        Stop, "stop", SLASH, "esc", "Stop the reply on screen, or go back";
        Interrupt, "interrupt", KEYS_ONLY, "ctrl+c", "Stop, else clear the draft, else quit";
        Tune, "tune", SLASH, "tab", "Move to the sampling panel, and back";
        Select, "select", SLASH, "shift+tab alt+up", "Select a message, and back";
        New, "new", Some("[NAME]"), "ctrl+n", "Start a session";
        Open, "open", Some("[NAME]"), "ctrl+o", "Open a session";
        Session(SessionAction::Focus), "sessions", SLASH, "f2", "Move to the list of sessions, and back";
        Session(SessionAction::Search), "search", Some("[WORDS]"), "alt+s", "Search the text of every session";
        Find, "find", Some("[TEXT]"), "ctrl+f alt+/", "Find text in this conversation";
        Save, "save", Some("NAME"), "", "Name this session; saving is automatic";
        Session(SessionAction::Export), "export", Some("FILE"), "", "Write this session as Markdown, or as JSON to a .json file";
        Session(SessionAction::Import), "import", Some("FILE"), "", "Open an export of nkeep or another chat app, or an array of messages";
        Model, "model", Some("[MODEL]"), "", "Change the model and keep the conversation";
        SearchModels, "hub", Some("WORDS"), "", "Search huggingface.co for a model to download";
        Profile, "profile", Some("NAME"), "", "Take a profile's model or server, system prompt, preset and tools";
        Set, "set", Some("NAME VALUE"), "", "Change a sampling setting, also mid-reply";
        Reset, "reset", Some("[NAME]"), "", "Put one sampling setting back, or all";
        BreakLoop, "break-loop", SLASH, "alt+l", "Turn up the penalties on repetition";
        Compare, "compare", Some("[NAMES|N]"), "", "Answer again under two to four presets, profiles or models, or N seeds";
        System, "system", Some("TEXT"), "", "Set the system prompt, by text or name, or to none";
        EditSystem, "system-edit", SLASH, "", "Edit the system prompt";
        Window, "context", SLASH, "f4", "Show the exact text that the model sees, and what shapes it";
        ContextSize, "ctx-size", Some("TOKENS"), "", "Change the size of the context window";
        Keep, "keep", Some("TOKENS"), "", "Keep this much of the start through swaps, or auto";
        Think, "think", Some("[on|off|auto]"), "", "Turn the model's reasoning on or off";
        AnswerNow, "answer", SLASH, "alt+a", "Cut the reasoning short and answer now";
        Endless, "endless", Some("[on|off]"), "", "Write until stopped, past the end of the turn";
        Raw, "raw", Some("[on|off]"), "", "Continue the text with no chat template";
        Template, "template", Some("NAME"), "", "Give this model a built-in chat template, or its own";
        ShowReasoning, "reasoning", Some("[on|off]"), "ctrl+t", "Unfold or fold reasoning, files, tool calls and recalled passages";
        Recall, "recall", Some("[on|off]"), "", "Bring back what a swap dropped when it matters, or stop";
        Summary, "summary", Some("[clear]"), "", "Read, edit or clear the summary; on or off starts or stops writing them";
        Compact, "compact", SLASH, "", "Write a summary now";
        Note, "note", Some("[TEXT]"), "", "Keep an author's note near the end of the window, or none";
        ReadWhole, "whole", Some("REQUEST"), "", "Read all of the attached documents in parts, to answer this";
        Serve, "serve", Some("[PORT|off]"), "", "Share this model with other programs, as an OpenAI API";
        ShowSource, "source", Some("[on|off]"), "alt+m", "Show Markdown as it was written";
        TogglePanel, "panel", Some("[on|off]"), "f3", "Show or hide the sampling panel";
        Session(SessionAction::Sidebar), "sidebar", Some("[on|off]"), "", "Show or hide the list of sessions";
        Theme, "theme", Some("NAME"), "", "Change the colours";
        Mouse, "mouse", Some("[on|off]"), "", "Give the mouse to the terminal to select text, or take it back";
        PageUp, "page-up", KEYS_ONLY, "pageup", "Scroll up";
        PageDown, "page-down", KEYS_ONLY, "pagedown", "Scroll down";
        Top, "top", SLASH, "ctrl+home", "Go to the start";
        Bottom, "bottom", SLASH, "ctrl+end", "Go to the end and follow it";
        Tools, "tools", Some("[NAME]"), "", "List the tools and their cost, or switch a server or tool on or off";
        Repaint, "repaint", KEYS_ONLY, "ctrl+l", "Draw the screen afresh";
        Suspend, "suspend", KEYS_ONLY, "ctrl+z", "Go to the shell until fg";
        Quit, "quit", SLASH, "ctrl+q", "Save and leave";
        EndOfInput, "end-of-input", KEYS_ONLY, "ctrl+d", "Quit, if the draft is empty";
    }
    Messages {
        Regenerate, "regenerate", SLASH, "r ctrl+r", "Write the reply again, as a new branch";
        EditMessage, "edit", SLASH, "e alt+e", "Edit it, or else your last message, as a new branch";
        Continue, "continue", SLASH, "c alt+c", "Let the model go on from the end of the reply";
        Inspect, "inspect", SLASH, "i alt+i", "Colour the reply by confidence, and branch at any token";
        PreviousSibling, "previous-branch", SLASH, "left alt+,", "Show the previous version";
        NextSibling, "next-branch", SLASH, "right alt+.", "Show the next version";
        Fork, "fork", SLASH, "f", "Copy the conversation up to here into a new session";
        Pin, "pin", SLASH, "p", "Keep this message in context through swaps, or stop";
        Delete, "delete", SLASH, "delete", "Delete the message and all that follows it";
        Undelete, "undelete", SLASH, "u", "Undo the last deletion, correction or taking out";
        Correct, "correct", SLASH, "E", "Change its text, and keep the turns after it";
        TakeOut, "take-out", SLASH, "x", "Take it out, and keep the turns after it";
        Recalled(None), "recalled", SLASH, "o", "List the passages that the reply recalled, and go to one";
        Copy, "copy", SLASH, "y alt+y", "Copy the message's text";
        CopyCode, "copy-code", Some("[NUMBER]"), "b", "Copy one code block";
        SaveCode, "save-code", Some("[N] [FILE]"), "s", "Save one code block to a file";
    }
    Approval {
        Approve(Verdict::Once), "allow", KEYS_ONLY, "f6", "Allow this call";
        Approve(Verdict::Session), "allow-session", KEYS_ONLY, "f7", "Allow this tool for the rest of the session";
        Approve(Verdict::Edit), "edit-call", KEYS_ONLY, "f8", "Edit the arguments, and run it with those";
        Approve(Verdict::Deny), "deny", KEYS_ONLY, "esc", "Deny it, and let the model go on";
    }
    Sessions {
        Session(SessionAction::Rename(None)), "rename", Some("[NAME]"), "ctrl+r r", "Rename the session";
        Session(SessionAction::Delete(None)), "delete-session", SLASH, "ctrl+d d", "Delete the session, after asking";
    }
    Panel {
        Slide(-1), "lower", KEYS_ONLY, "left", "One step down";
        Slide(1), "raise", KEYS_ONLY, "right", "One step up";
        Slide(-5), "lower-more", KEYS_ONLY, "shift+left", "Five steps down";
        Slide(5), "raise-more", KEYS_ONLY, "shift+right", "Five steps up";
        ResetSetting, "reset-setting", KEYS_ONLY, "r delete", "Put this setting back";
        Pause, "pause", SLASH, "space alt+p", "Pause or resume; between replies, hold the next at its start";
        Step, "step", SLASH, "n alt+n", "Write one token";
        Preset, "preset", Some("[NAME]"), "p", "Choose a sampling preset";
        SavePreset, "save-preset", Some("NAME"), "s", "Save these settings as a preset in the config file";
    }
    Lab {
        Sideways(-1), "previous-token", KEYS_ONLY, "left h", "The token or reply before";
        Sideways(1), "next-token", KEYS_ONLY, "right l", "The token or reply after";
        Doubt(-1), "previous-doubt", KEYS_ONLY, "shift+tab", "Back to a token under 40%";
        Doubt(1), "next-doubt", KEYS_ONLY, "tab", "On to a token under 40%";
        Take(1), "take-1", KEYS_ONLY, "1", "Take the first alternative, or keep the first reply";
        Take(2), "take-2", KEYS_ONLY, "2", "The second";
        Take(3), "take-3", KEYS_ONLY, "3", "The third";
        Take(4), "take-4", KEYS_ONLY, "4", "The fourth";
        Take(5), "take-5", KEYS_ONLY, "5", "The fifth";
        WatchReply, "back", KEYS_ONLY, "q", "Go back, and let the reply go on";
    }
    Writing {
        Send, "send", KEYS_ONLY, "enter", "Send; during a reply, send when it ends";
        Edit(self::Edit::NewLine), "new-line", KEYS_ONLY, "ctrl+j alt+enter shift+enter", "Add a line";
        SaveEdit, "save-edit", KEYS_ONLY, "ctrl+s", "Keep an edited reply as it is, without continuing it";
        Editor, "editor", KEYS_ONLY, "ctrl+g", "Write in $VISUAL or $EDITOR";
        PasteClipboard, "paste", SLASH, "ctrl+v alt+v", "Attach the image or the files on the clipboard";
        Edit(self::Edit::Up), "line-up", KEYS_ONLY, "up", "Up a row, or to an earlier or cleared draft";
        Edit(self::Edit::Down), "line-down", KEYS_ONLY, "down", "Down a row, or to a later draft";
        go(Motion::Left), "left", KEYS_ONLY, "left ctrl+b", "Back a character";
        go(Motion::Right), "right", KEYS_ONLY, "right ctrl+f", "On a character";
        go(Motion::WordLeft), "word-left", KEYS_ONLY, "ctrl+left alt+left alt+b", "Back a word";
        go(Motion::WordRight), "word-right", KEYS_ONLY, "ctrl+right alt+right alt+f", "On a word";
        go(Motion::LineStart), "line-start", KEYS_ONLY, "home ctrl+a", "To the start of the line";
        go(Motion::LineEnd), "line-end", KEYS_ONLY, "end ctrl+e", "To the end of the line";
        delete(Motion::Left), "delete-left", KEYS_ONLY, "backspace shift+backspace ctrl+h", "Delete the character before";
        delete(Motion::Right), "delete-right", KEYS_ONLY, "delete ctrl+d", "Delete the character after";
        delete(Motion::WordLeft), "cut-word-left", KEYS_ONLY, "ctrl+w alt+backspace ctrl+backspace", "Cut the word before";
        delete(Motion::WordRight), "cut-word-right", KEYS_ONLY, "ctrl+delete alt+d", "Cut the word after";
        delete(Motion::LineStart), "cut-to-start", KEYS_ONLY, "ctrl+u", "Cut to the start of the line";
        delete(Motion::LineEnd), "cut-to-end", KEYS_ONLY, "ctrl+k", "Cut to the end of the line";
        Edit(self::Edit::Yank), "yank", KEYS_ONLY, "ctrl+y", "Put back what was cut";
        Edit(self::Edit::Undo), "undo", KEYS_ONLY, "ctrl+_ ctrl+/ alt+z", "Undo";
        Edit(self::Edit::Redo), "redo", KEYS_ONLY, "f9 alt+Z", "Redo";
    }
    Lists {
        Previous, "previous", KEYS_ONLY, "up k", "The one above";
        Next, "next", KEYS_ONLY, "down j", "The one below";
        Choose, "choose", KEYS_ONLY, "enter", "Take it; in the panel or the inspector, type your own";
    }
}
