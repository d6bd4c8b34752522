//! Loaded weights, and the facts about them that the rest of the engine needs.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use llama_cpp_2::model::{LlamaModel, RopeType};
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use llama_cpp_sys_2 as sys;

use super::quantize::quantization_name;
use super::weights::WeightParams;
use crate::chat::{
    Conversation, Image, Prompter, ReplyFormat, Template, TokenKind, Tokenizer, Vocabulary,
};
use crate::sampling::{TokenId, VocabFacts};

/// Architectures whose cache is known to survive a shift of positions.
const SHIFTABLE: [&str; 9] =
    ["llama", "qwen2", "qwen2moe", "qwen3", "qwen3moe", "mistral3", "granite", "smollm3", "olmo2"];

/// How far back a model's KV cache or recurrent state can be rewound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// To any position.
    Plain,
    /// As long as it still holds the `span` positions before.
    Sliding { span: usize },
    /// Not at all. Hybrid models count as this.
    Recurrent,
}

pub struct Model {
    pub llama: LlamaModel,
    pub path: PathBuf,
    pub name: String,
    pub vocabulary: Arc<Vocabulary>,
    pub facts: Arc<VocabFacts>,
}

impl Model {
    /// `progress` returns false to give up.
    pub fn load(
        path: &Path,
        params: &WeightParams,
        progress: impl FnMut(f32) -> bool,
    ) -> Result<Self> {
        let llama = params.load(path, progress).map_err(|reason| {
            anyhow!("cannot load {}: {reason}; {}", path.display(), next_step(path, &reason))
        })?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = llama.meta_val_str("general.name").ok().filter(|name| !name.trim().is_empty());
        let vocabulary = Arc::new(read_vocabulary(&llama));
        let exempt = |kind| matches!(kind, TokenKind::Control | TokenKind::End);
        let facts =
            VocabFacts::new(vocabulary.tokens().map(|(_, piece, kind)| (piece, exempt(kind))));
        let name = name.unwrap_or(stem.into());
        let model = Self { llama, path: path.into(), name, vocabulary, facts: Arc::new(facts) };
        if let Some(kind) = model.unsupported_kind() {
            bail!(
                "{} is {kind}, which cannot chat; choose a chat or instruct model",
                path.display()
            );
        }
        Ok(model)
    }

    /// Decoding with these aborts the process.
    fn unsupported_kind(&self) -> Option<&'static str> {
        let pools = self.shape("pooling_type").is_some_and(|kind| kind != "0");
        // SAFETY: getters on a live model.
        let (encoder, diffusion) = unsafe {
            (sys::llama_model_has_encoder(self.raw()), sys::llama_model_is_diffusion(self.raw()))
        };
        if diffusion {
            Some("a diffusion model")
        } else if encoder {
            Some("an encoder model")
        } else if pools || self.shape("attention.causal").as_deref() == Some("false") {
            Some("an embedding model")
        } else if self.vocabulary.size() == 0 {
            Some("a model without a tokenizer")
        } else {
            None
        }
    }

    pub fn raw(&self) -> *const sys::llama_model {
        // SAFETY: `LlamaModel` is `repr(transparent)` over this pointer, and its version is pinned.
        unsafe { *std::ptr::from_ref(&self.llama).cast() }
    }

    pub fn meta(&self, key: &str) -> Option<String> {
        self.llama.meta_val_str(key).ok()
    }

    pub fn architecture(&self) -> String {
        self.meta("general.architecture").unwrap_or_default()
    }

    /// A key under the architecture's name, such as `llama.pooling_type`.
    pub fn shape(&self, key: &str) -> Option<String> {
        self.meta(&format!("{}.{key}", self.architecture()))
    }

    pub fn quantization(&self) -> String {
        // SAFETY: a getter on a live model.
        let file_type = unsafe { sys::llama_model_ftype(self.raw()) };
        let number = file_type & !sys::LLAMA_FTYPE_GUESSED;
        quantization_name(number as _).unwrap_or("unknown").to_owned()
    }

    pub fn memory_kind(&self) -> MemoryKind {
        // SAFETY: a getter on a live model.
        let span = unsafe { sys::llama_model_n_swa(self.raw()) };
        if self.llama.is_recurrent() || self.llama.is_hybrid() {
            MemoryKind::Recurrent
        } else if span > 0 {
            MemoryKind::Sliding { span: span as usize }
        } else {
            MemoryKind::Plain
        }
    }

    /// The numbers in the embedding of one cell of an image.
    pub fn input_width(&self) -> usize {
        // SAFETY: a getter on a live model.
        unsafe { sys::llama_model_n_embd_inp(self.raw()) as usize }
    }

    /// The numbers in one head's key, and in its value.
    pub fn head_widths(&self) -> [usize; 2] {
        let usual = self.llama.n_embd() as usize / self.llama.n_head().max(1) as usize;
        ["attention.key_length", "attention.value_length"]
            .map(|key| self.shape(key).and_then(|width| width.parse().ok()).unwrap_or(usual))
    }

    pub fn can_shift(&self) -> bool {
        self.memory_kind() == MemoryKind::Plain
            && SHIFTABLE.contains(&self.architecture().as_str())
            && matches!(self.llama.rope_type(), Some(RopeType::Norm | RopeType::NeoX))
    }

    /// Tokens that must never be drawn.
    /// `endless` also bans the control tokens that a reply of that format does not need.
    pub fn banned(&self, ends: bool, endless: Option<&ReplyFormat>) -> Vec<TokenId> {
        let mut banned: Vec<_> =
            self.llama.vocab().suppress_tokens().iter().map(|t| t.0 as TokenId).collect();
        if ends || endless.is_some() {
            let markers = self.vocabulary.tokens().filter(|&(id, _, kind)| match kind {
                TokenKind::End => ends,
                TokenKind::Control => {
                    endless.is_some_and(|format| !format.needs(&self.vocabulary.text(id)))
                }
                _ => false,
            });
            banned.extend(markers.map(|(id, ..)| id));
        }
        banned
    }

    pub fn why_blind(&self) -> String {
        format!(
            "{} cannot see images; remove the image, choose a model that can, or give its \
             projector with --mmproj",
            self.name
        )
    }

    /// With `template`, or else the model's own if it has one.
    pub fn prompter<'t>(
        &self,
        tokenizer: &'t dyn Tokenizer,
        template: Option<&str>,
    ) -> Result<Prompter<'t>> {
        let vocab = self.llama.vocab();
        let text = |token: LlamaToken| self.vocabulary.text(token.0 as TokenId);
        let source = template.map(str::to_owned).or_else(|| self.meta("tokenizer.chat_template"));
        let template =
            source.map(|source| Template::new(&source, &text(vocab.bos()), &text(vocab.eos())));
        Ok(Prompter::new(tokenizer, template)?)
    }
}

impl Tokenizer for Model {
    fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let tokens = self.llama.vocab().tokenize(text.as_bytes(), false, false);
        tokens.into_iter().map(|token| token.0 as TokenId).collect()
    }

    fn bos(&self) -> Option<TokenId> {
        let vocab = self.llama.vocab();
        TokenId::try_from(vocab.bos().0).ok().filter(|_| vocab.should_add_bos())
    }

    /// Only a projector turns images into tokens.
    fn image(&self, _: &Image) -> Result<Vec<TokenId>, String> {
        Err(self.why_blind())
    }

    fn absorbs_space(&self, marker: TokenId) -> bool {
        self.llama.vocab().attr(LlamaToken(marker as i32)).contains(LlamaTokenAttr::RStrip)
    }
}

fn read_vocabulary(model: &LlamaModel) -> Vocabulary {
    let vocab = model.vocab();
    Vocabulary::new(vocab.tokens().map(|token| {
        let attributes = vocab.attr(token);
        let kind = if vocab.is_eog(token) {
            TokenKind::End
        } else if attributes.intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown) {
            TokenKind::Control
        } else if attributes.contains(LlamaTokenAttr::UserDefined) {
            TokenKind::Added
        } else {
            TokenKind::Text
        };
        (vocab.token_to_piece(token, true, None), kind)
    }))
}

fn next_step(path: &Path, reason: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let is_ollama_blob =
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("sha256-"));
    if mentions(&["regex", "expression"]) {
        "correct the pattern of --override-tensor"
    } else if mentions(&["CLIP"]) {
        "this is a vision projector, so choose the model file that came with it"
    } else if mentions(&["alloc"]) {
        "choose a smaller model or quantisation, or lower --gpu-layers"
    } else if is_ollama_blob && !mentions(&["file bounds", "failed to read"]) {
        "only ollama loads this model's layout, so pull a GGUF build of it from Hugging Face, \
         or let ollama run it with --server http://localhost:11434"
    } else if mentions(&["unknown"]) {
        "this build of llama.cpp does not support it, so update nkeep or choose another model"
    } else {
        "the file may be truncated or damaged, so download it again"
    }
}

pub fn is_gguf(path: &Path) -> std::io::Result<bool> {
    let mut magic = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut magic)?;
    Ok(magic == b"GGUF")
}

/// Refuses what is plainly no model, with a better reason than llama.cpp's.
pub fn check_file(path: &Path) -> Result<()> {
    if !is_gguf(path).with_context(|| format!("cannot read the model {}", path.display()))? {
        bail!(
            "{} is not a GGUF file; give -m a .gguf file, a model folder or owner/repo",
            path.display()
        );
    }
    Ok(())
}

/// The whole conversation as the template renders it. It reads no weights.
pub fn render_prompt(
    path: &Path,
    template: Option<&str>,
    has_projector: bool,
    conversation: &Conversation,
) -> Result<String> {
    check_file(path)?;
    let model = Model::load(path, &WeightParams::vocabulary_only()?, |_| true)?;
    let tokenizer: &dyn Tokenizer = if has_projector { &TakingImages(&model) } else { &model };
    Ok(model.prompter(tokenizer, template)?.text(conversation)?)
}

/// Takes any image without loading the projector, since a prompt's text only marks its place.
struct TakingImages<'a>(&'a Model);

impl Tokenizer for TakingImages<'_> {
    fn vocabulary(&self) -> &Vocabulary {
        self.0.vocabulary()
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        self.0.tokenize(text)
    }

    fn bos(&self) -> Option<TokenId> {
        self.0.bos()
    }

    fn absorbs_space(&self, marker: TokenId) -> bool {
        self.0.absorbs_space(marker)
    }

    fn image(&self, _: &Image) -> Result<Vec<TokenId>, String> {
        Ok(Vec::new())
    }
}
