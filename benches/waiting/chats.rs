//! The chats and questions that every contender is given.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use serde_json::{Value, json};

use crate::Setup;

const SYSTEM: &str = "You are a helpful assistant.";
const QUESTION_WORDS: usize = 25;
const REPLY_WORDS: usize = 110;

pub const STORIES: [&str; 6] = [
    "Write a long story about a lighthouse keeper.",
    "Describe a market town in autumn, at length.",
    "Tell me a long tale of two rival bakers.",
    "Write a long essay on why people keep diaries.",
    "Tell a long story set on a night train.",
    "Describe the life of a river from source to sea.",
];

/// About 70 tokens each. Not all end with a mark that gives the end away.
pub const TYPED: [&str; 4] = [
    "That was useful, but I am still not sure how it would work for a small team like ours, where two people share one old laptop and neither of us has much time to read manuals or change settings. Could you walk me through the first three things we should do on Monday morning, and tell me which of them matters most if we only manage one?",
    "before I forget, my sister is visiting next weekend and she has never been to the coast, so I would like to plan one slow day with a walk in the morning, somewhere warm for lunch and something to do indoors if it rains, without spending much money or driving more than an hour each way, so please suggest a simple plan for the two of us",
    "I tried what you suggested yesterday and most of it went well, although the second step took far longer than I expected and I had to start again twice because the kitchen was too cold for the dough to rise. Tell me what I should change next time, keeping in mind that I only have a small oven and no thermometer at home.",
    "One more thing about the garden: the corner behind the shed gets almost no sun after noon, the soil there stays wet until late spring, and the last three things I planted were eaten by slugs within a week. Which plants would put up with all of that, and is there anything I should dig into the ground before I try again?",
];

/// What was said long before each of `TYPED`, and the answer to it.
const TOLD: [[&str; 2]; 4] = [
    [
        "We are a small team of two people, and we share one old laptop with 4 GB of memory.",
        "Then start with the smallest model, and leave its settings as they are.",
    ],
    [
        "My sister has a bad knee, so she cannot walk for long, and she does not eat fish.",
        "A short, flat walk and lunch at a bakery would suit her.",
    ],
    [
        "My kitchen is cold in winter, and my small oven takes ages to heat up.",
        "Let the dough rise overnight, and bake it in a covered pot.",
    ],
    [
        "The soil in my garden is heavy clay, and the shed shades most of it.",
        "Dig in some grit, and choose plants that slugs leave alone.",
    ],
];

pub const TO_PROOFREAD: [&str; 3] = [
    "The village libary opened in 1924 in a single room above the post office. For many years it had no paid staff, and the key was kept by whoever lived nearest. Readers wrote there names in a ledger by the door and were trusted to bring the books back. During the war the room was used to store blankets, and the books where moved to the school, where several hundred were lost to damp. The present building was paid for by a local farmer who had learned to read there as a grown man. It now holds about nine thousand volumes, a small collection of maps and the only compleet run of the parish newsletter. Volunteers still open it on Saturday mornings, and the old ledger is kept in a glass case near the entrance.",
    "Thank you for you're letter of the third of March. We are sorry that the table arrived with a cracked leg, and we understand how dissapointing that must have been. Our records show that it left the workshop in good condition, so we have taken the matter up with the carrier. In the meantime we would like to send a joiner to your home to fit a new leg, at no cost to you. If you would prefer a full refund, we will collect the table on any weekday that suits you. Please let us no which you would like by the end of the month. We have also enclosed a small tin of wax, which will help to protect the surface, and a voucher that you may use against any future order from our catalogue.",
    "Bees do not sleep through the winter. Instead they gather in a tight ball at the centre of the hive and shiver there flight muscles to make heat. The bees on the outside of the ball slowly change places with those in the middle, so that none of them gets to cold. All of this work is fuelled by honey, and a strong colony may eat twenty kilograms of it before spring. On mild days a few bees fly out briefly, but they rarely go far. A keeper should not open the hive at this time of year, becuase the lost warmth is hard to replace. It is enough to check that the entrance is clear, that the roof is dry and that the hive still feels heavy when it is lifted from behind.",
];

pub const TO_EDIT: [&str; 3] = [
    "Anna left the house before dawn and took the long road over the hill. The fields were white with frost, and the only sound was the gate swinging behind her. She had packed bread, two apples and the letter that had come on Tuesday. At the crossroads she stopped to read it once more, although she knew every word by heart. The bus was late, as it always was in winter, and she walked up and down to keep warm. When it came at last, the driver asked where she was going so early. Anna told him that she had been offered a place at the college in the city, and that she meant to see it for herself before she gave them her answer.",
    "The committee met on Monday evening in the school hall. Anna read the minutes of the last meeting, which were approved without change. The treasurer reported that the summer fair had raised more than in any earlier year, and that the roof fund was now within reach of its goal. After some discussion, the members agreed to ask three builders for quotes before the end of October. The question of the broken fence was put off until the spring. It was decided that Anna would write to the council about the street lights, and that the next meeting would be held on the first Monday in November, at the usual time and place.",
    "To whom it may concern: I have known Anna for six years, first as a student and later as a colleague in our laboratory. She is careful, quick to learn and generous with her time. When our main instrument failed in the middle of a large study, she found the fault herself, ordered the parts and had it working again within a week. She writes clearly, and she has trained most of our newer staff. I have never known her to miss a deadline or to take credit for the work of others. We will be very sorry to lose Anna, but I recommend her to you without any reservation, and I would be glad to answer any further questions.",
];

#[derive(Clone, Debug)]
pub struct Chat {
    pub name: &'static str,
    /// Questions and replies in turn.
    texts: Vec<String>,
}

impl Chat {
    /// With `question` last, in the form that OpenAI's API takes.
    pub fn messages(&self, question: &str) -> Value {
        let turns = self
            .texts
            .iter()
            .map(String::as_str)
            .chain([question])
            .zip(["user", "assistant"].into_iter().cycle());
        [(SYSTEM, "system")]
            .into_iter()
            .chain(turns)
            .map(|(content, role)| json!({"role": role, "content": content}))
            .collect()
    }

    /// With turns near its start that the typed questions bear on.
    pub fn with_facts(&self) -> Self {
        let mut texts = self.texts.clone();
        for (index, turn) in TOLD.into_iter().enumerate() {
            let at = 2 + 4 * index;
            texts.splice(at..at, turn.map(String::from));
        }
        Self { name: "facts", texts }
    }

    /// What is left after a swap.
    pub fn newer_half(&self) -> Self {
        let name = if self.name == "first" { "first-half" } else { "second-half" };
        Self { name, texts: self.texts[self.texts.len() / 4 * 2..].to_vec() }
    }
}

pub struct Chats {
    pub empty: Chat,
    pub first: Chat,
    pub second: Chat,
    /// The first followed by the second.
    pub both: Chat,
    /// The model's tokenizer and template.
    pub vocabulary: LlamaModel,
}

impl Chats {
    pub fn new(setup: &Setup) -> Self {
        let params = LlamaModelParams::default().with_vocab_only(true);
        let vocabulary = LlamaModel::load_from_file(nkeep::engine::init(), &setup.model, &params)
            .expect("the model loads");
        let text = match &setup.text {
            Some(path) => std::fs::read_to_string(path).expect("the text can be read"),
            None => manual(),
        };
        let mut words = text.split_whitespace();
        let mut fill = |name| {
            let mut chat = Chat { name, texts: Vec::new() };
            let length =
                |chat: &Chat| crate::stock::tokenize(&vocabulary, &chat.messages("")).len();
            while length(&chat) < setup.depth {
                for count in [QUESTION_WORDS, REPLY_WORDS] {
                    let taken: Vec<_> = words.by_ref().take(count).collect();
                    assert_eq!(taken.len(), count, "the text is too short for this depth");
                    chat.texts.push(taken.join(" "));
                }
            }
            while length(&chat) > setup.depth
                && chat.texts.last_mut().and_then(String::pop).is_some()
            {}
            chat
        };
        let (first, second) = (fill("first"), fill("second"));
        let both = Chat { name: "both", texts: [&first.texts[..], &second.texts].concat() };
        Self { empty: Chat { name: "empty", texts: Vec::new() }, first, second, both, vocabulary }
    }
}

/// The manual's sentences, without its tables and examples.
fn manual() -> String {
    let pages = [
        include_str!("../../docs/using.md"),
        include_str!("../../docs/sampling.md"),
        include_str!("../../docs/models.md"),
        include_str!("../../docs/storage.md"),
        include_str!("../../docs/contexts.md"),
        include_str!("../../docs/architecture.md"),
        include_str!("../../docs/servers.md"),
        include_str!("../../docs/scripting.md"),
        include_str!("../../docs/configuration.md"),
    ];
    let lines = pages.iter().flat_map(|page| page.lines());
    lines
        .filter(|line| line.starts_with(char::is_alphabetic) && !line.contains("<|"))
        .collect::<Vec<_>>()
        .join(" ")
}
