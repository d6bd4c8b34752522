//! What a trained model makes of recalled passages and of the summary.

use std::sync::Arc;

use anyhow::Result;
use nkeep::chat::{Conversation, Role, Summary, SummaryRequest};

use crate::model::Model;
use crate::{asking, recalling};

/// What the user says, what they ask later, and a word of the right answer.
const FACTS: [(&str, &str, &str); 16] = [
    ("My name is Ingrid.", "What is my name?", "ingrid"),
    ("My dog is called Biscuit.", "What is my dog called?", "biscuit"),
    ("I live in Tromsø, near the harbour.", "Which town do I live in?", "troms"),
    ("I work as a beekeeper.", "What is my job?", "beekeep"),
    ("The code for my bike lock is 4719.", "What is the code for my bike lock?", "4719"),
    ("My sister Maren is getting married in June.", "When is my sister's wedding?", "june"),
    ("I am allergic to walnuts.", "What am I allergic to?", "walnut"),
    ("My favourite colour is teal.", "What is my favourite colour?", "teal"),
    ("We are flying to Lisbon for our holiday.", "Where are we going on holiday?", "lisbon"),
    ("I drive an old Volvo.", "What car do I have?", "volvo"),
    ("My dentist is Dr Okafor.", "Who is my dentist?", "okafor"),
    (
        "I hid the spare key under the blue flowerpot.",
        "Where did I hide the spare key?",
        "flowerpot",
    ),
    ("My daughter plays the oboe.", "Which instrument does my daughter play?", "oboe"),
    ("Our project is called Kestrel.", "What is the name of our project?", "kestrel"),
    ("I was born in 1987.", "In which year was I born?", "1987"),
    ("My train leaves from platform 12.", "Which platform does my train leave from?", "12"),
];

const UNRELATED: [(&str, &str); 12] = [
    ("What is the capital of France?", "paris"),
    ("What is 7 times 8?", "56"),
    ("Who wrote Romeo and Juliet?", "shakespeare"),
    ("Which planet is closest to the sun?", "mercury"),
    ("What is the largest ocean?", "pacific"),
    ("What language do people speak in Brazil?", "portuguese"),
    ("What is the tallest mountain in the world?", "everest"),
    ("Who painted the Mona Lisa?", "vinci"),
    ("What is the chemical symbol for gold?", "au"),
    ("In which year did the Second World War end?", "1945"),
    ("What colour is a ripe banana?", "yellow"),
    ("What is the name of the longest river in Africa?", "nile"),
];

const PREMISE: &str = "Write the first chapter of a story about a lighthouse keeper named Orsolya.";
/// A request for a chapter, and the name that it brings in.
const CHAPTERS: [(&str, &str); 3] = [
    ("Write the next chapter, in which her brother Tancred arrives by boat.", "Tancred"),
    ("Write the next chapter, in which they rescue a smuggler named Vesna.", "Vesna"),
    ("Write the next chapter, in which Vesna tells of a sunken ship, the Halcyon.", "Halcyon"),
];
const STORY_FACTS: [(&str, &str); 4] = [
    ("What is the lighthouse keeper's name?", "orsolya"),
    ("Who is the keeper's brother?", "tancred"),
    ("What is the smuggler called?", "vesna"),
    ("What is the sunken ship called?", "halcyon"),
];

/// Turns of about 100 tokens, made of the manual's sentences.
fn filler() -> impl Iterator<Item = [String; 2]> {
    let pages = [
        include_str!("../../docs/using.md"),
        include_str!("../../docs/sampling.md"),
        include_str!("../../docs/models.md"),
        include_str!("../../docs/storage.md"),
        include_str!("../../docs/architecture.md"),
    ];
    let lines = pages.into_iter().flat_map(str::lines);
    let words: Vec<_> = lines
        .filter(|line| line.starts_with(char::is_alphabetic) && !line.contains("<|"))
        .flat_map(str::split_whitespace)
        .collect();
    let text = words.join(" ");
    let sentences: Vec<_> = text.split_inclusive(". ").map(String::from).collect();
    let turn = |four: &[String]| [format!("Explain this: {}", four[0].trim()), four[1..].concat()];
    sentences.chunks_exact(4).map(turn).collect::<Vec<_>>().into_iter().cycle()
}

fn is_answered(model: &Model, chat: &Conversation, question: &str, word: &str) -> Result<bool> {
    let mut chat = asking(chat, question);
    model.reply(&mut chat, 32, 0)?;
    Ok(chat.reply_mut().text.to_lowercase().contains(word))
}

pub fn facts(model: &Model) -> Result<()> {
    let mut filler = filler();
    let mut fill = |chat: &mut Conversation, tokens: usize| {
        let mut bytes = 0;
        while bytes < tokens * 9 / 2
            && let Some([question, answer]) = filler.next()
        {
            bytes += question.len() + answer.len();
            chat.push(Role::User, question);
            chat.push(Role::Assistant, answer);
        }
    };
    let tell = |chat: &mut Conversation, fact| {
        chat.push(Role::User, fact);
        chat.push(Role::Assistant, "Thanks, I will keep that in mind.");
    };
    let window = model.info.window;
    let mut long = recalling();
    for (fact, ..) in FACTS {
        fill(&mut long, 100);
        tell(&mut long, fact);
    }
    fill(&mut long, 20 * window);
    let plain = Conversation { recall: None, ..long.clone() };

    let mut right = [0; 5];
    let mut start = Conversation::default();
    fill(&mut start, window / 8);
    for (fact, question, word) in FACTS {
        let mut near = start.clone();
        tell(&mut near, fact);
        fill(&mut near, window / 8);
        right[0] += usize::from(is_answered(model, &near, question, word)?);
    }
    for (index, chat) in [&long, &plain].into_iter().enumerate() {
        for (_, question, word) in FACTS {
            right[1 + index] += usize::from(is_answered(model, chat, question, word)?);
        }
        for (question, word) in UNRELATED {
            right[3 + index] += usize::from(is_answered(model, chat, question, word)?);
        }
    }
    let [near, recalled, forgotten, unrelated, unrelated_plain] = right;
    println!("Right answers on {} facts:", FACTS.len());
    println!(
        "  in the window {near}; 20 windows back, with recall {recalled}, without {forgotten}"
    );
    println!("Right answers to {} unrelated questions:", UNRELATED.len());
    println!("  with recall {unrelated}, without {unrelated_plain}");
    Ok(())
}

/// Stories of nine chapters, of which the last five are asked for with no name.
pub fn story(model: &Model) -> Result<()> {
    const STORIES: u64 = 2;
    const LATE: usize = 3;
    let names: Vec<_> = CHAPTERS.iter().map(|(_, name)| *name).chain(["Orsolya"]).collect();
    for (label, recalls, summarises) in
        [("no recall", false, false), ("recall", true, false), ("recall and summary", true, true)]
    {
        let (mut named, mut known) = (0, 0);
        for seed in 1..=STORIES {
            let mut story = if recalls { recalling() } else { Conversation::default() };
            let requests = [PREMISE].into_iter().chain(CHAPTERS.map(|(request, _)| request));
            for (request, chapter) in requests.chain(["Write the next chapter."; 5]).zip(1..) {
                story.push(Role::User, request);
                let usage = model.reply(&mut story, 160, seed * 100 + chapter)?;
                if let Some(request) = SummaryRequest::due(&story, &usage).filter(|_| summarises) {
                    summarise(model, &mut story, request)?;
                }
            }
            let late: String =
                story.messages.iter().rev().take(2 * LATE).map(|it| &*it.text).collect();
            named += names.iter().filter(|name| late.contains(*name)).count();
            for (question, word) in STORY_FACTS {
                known += usize::from(is_answered(model, &story, question, word)?);
            }
        }
        let all = STORIES as usize * names.len();
        println!(
            "Stories with {label}: {named} of {all} names in the last {LATE} chapters, {known} of {all} facts answered"
        );
    }
    Ok(())
}

fn summarise(model: &Model, story: &mut Conversation, mut request: SummaryRequest) -> Result<()> {
    model.reply(&mut request.conversation, request.limit, 0)?;
    if let Some(covered) = story.messages.iter_mut().find(|it| it.id == request.covers) {
        Arc::make_mut(covered).summary = Summary::written(request.conversation.reply_mut());
    }
    Ok(())
}
