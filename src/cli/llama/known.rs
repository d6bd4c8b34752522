//! What nkeep knows of llama.cpp's flags, whether or not it has them too.

/// Every flag in llama.cpp's `common/arg.cpp`, and a few older ones that model cards still have.
/// Commas join the spellings of one flag. If nkeep has one of them, it takes them all.
const FLAGS: &str = "
--adaptive-decay --adaptive-target -ag,--agent -a,--alias --api-key --api-key-file --api-prefix
--attention --audio -bs,--backend-sampling -b,--batch-size -bf,--binary-file --cache-idle-slots
-cl,--cache-list --cache-prompt -cram,--cache-ram --cache-reuse -ctk,--cache-type-k
--spec-draft-type-k,-ctkd,--cache-type-k-draft -ctv,--cache-type-v
--spec-draft-type-v,-ctvd,--cache-type-v-draft --chat-template --chat-template-file
--chat-template-kwargs -cml,--chatml --check --check-tensors -cms,--checkpoint-min-step
--chunk-separator --chunk-size --chunks --cls-separator -co,--color --completion-bash
-cb,--cont-batching --context-file --context-shift --control-vector --control-vector-layer-range
--control-vector-scaled -cnv,--conversation --cors-credentials --cors-headers --cors-methods
--cors-origins -C,--cpu-mask -Cb,--cpu-mask-batch
--spec-draft-cpu-mask-batch,-Cbd,--cpu-mask-batch-draft
--spec-draft-cpu-mask,-Cd,--cpu-mask-draft -cmoe,--cpu-moe
--spec-draft-cpu-moe,-cmoed,--cpu-moe-draft -Cr,--cpu-range -Crb,--cpu-range-batch
--spec-draft-cpu-range-batch,-Crbd,--cpu-range-batch-draft
--spec-draft-cpu-range,-Crd,--cpu-range-draft --cpu-strict --cpu-strict-batch
--spec-draft-cpu-strict-batch,--cpu-strict-batch-draft
--spec-draft-cpu-strict,--cpu-strict-draft -c,--ctx-size -dt,--defrag-thold -dev,--device
--spec-draft-device,-devd,--device-draft --dflash --diffusion-add-gumbel-noise
--diffusion-alg-temp --diffusion-algorithm --diffusion-block-length --diffusion-cfg-scale
--diffusion-eps --diffusion-steps --diffusion-visual -dio,--direct-io --display-prompt
-dr,--docker-repo --draft,--draft-n,--draft-max --draft-min,--draft-n-min
--spec-draft-p-min,--draft-p-min --spec-draft-p-split,--draft-p-split --dry-allowed-length
--dry-base --dry-multiplier --dry-penalty-last-n --dry-sequence-breaker --dynatemp-exp
--dynatemp-range --eagle3 --embd-gemma-default --embd-normalize --embd-output-format
--embd-separator --embedding,--embeddings -epochs,--epochs -e,--escape -f,--file
--fim-qwen-1.5b-default --fim-qwen-14b-spec --fim-qwen-30b-default --fim-qwen-3b-default
--fim-qwen-7b-default --fim-qwen-7b-spec -fit,--fit -fitc,--fit-ctx -fitp,--fit-print
-fitt,--fit-target -fa,--flash-attn --frequency-penalty --chunk,--from-chunk
--gpt-oss-120b-default --gpt-oss-20b-default --grammar --grammar-file -gan,--grp-attn-n
-gaw,--grp-attn-w --hellaswag --hellaswag-tasks -hff,--hf-file -hf,-hfr,--hf-repo
--spec-draft-hf,-hfd,-hfrd,--hf-repo-draft -hft,--hf-token --host --ids --ignore-eos --image
--image-max-tokens --image-min-tokens --in-file --in-prefix --in-prefix-bos --in-suffix
-ins,--instruct -i,--interactive -if,--interactive-first --jinja -j,--json-schema
-jf,--json-schema-file --junk --keep --kl-divergence --save-all-logits,--kl-divergence-base
-kvo,--kv-offload -kvu,--kv-unified --kv-unified-per-slot -lzm,--lazy-mode -lr,--learning-rate
-decay-epochs,--learning-rate-decay-epochs -lr-min,--learning-rate-min --list-devices
-lm,--load-mode --log-colors --log-disable --log-file --log-jsonl --log-prefix --log-prompts-dir
--log-timestamps -v,--verbose,--log-verbose -lv,--verbosity,--log-verbosity -l,--logit-bias
--logits-output-dir -lcd,--lookup-cache-dynamic -lcs,--lookup-cache-static --lora
--lora-init-without-apply --lora-scaled -mg,--main-gpu --mcp-servers-config --mcp-servers-json
--media-path --method --metrics --min-p --mirostat --mirostat-ent --mirostat-lr --mlock --mmap
-mm,--mmproj --mmproj-auto -mmdev,--mmproj-device --mmproj-offload -mmu,--mmproj-url -m,--model
--spec-draft-model,-md,--model-draft -mu,--model-url -mv,--model-vocoder --models-autoload
--models-dir --models-max --models-preset --mtmd-batch-max-tokens --mtp -mli,--multiline-input
--multiple-choice --multiple-choice-tasks -ncffn,--n-cpu-ffn -ncmoe,--n-cpu-moe
--spec-draft-n-cpu-moe,--spec-draft-ncmoe,-ncmoed,--n-cpu-moe-draft
-ngl,--gpu-layers,--n-gpu-layers --spec-draft-ngl,-ngld,--gpu-layers-draft,--n-gpu-layers-draft
-n,--predict,--n-predict --negative-file --nextn -no-ag,--no-agent --no-bos
--no-cache-idle-slots --no-cache-prompt -nocb,--no-cont-batching --no-context-shift
-no-cnv,--no-conversation --no-cors-credentials --no-display-prompt --no-escape --no-host
--no-jinja -nkvo,--no-kv-offload -no-kvu,--no-kv-unified --no-log-jsonl --no-log-prefix
--no-log-timestamps --no-mmap --no-mmproj,--no-mmproj-auto --no-mmproj-offload
--no-models-autoload --no-op-offload --no-parse-special --no-penalize-nl --no-perf --no-ppl
--no-prefill-assistant --no-reasoning-preserve -nr,--no-repack --no-show-timings
--no-skip-chat-parsing --no-slots --no-spec-draft-backend-sampling --no-warmup
--no-ui,--no-webui --no-ui-mcp-proxy,--no-webui-mcp-proxy -npl -npp -ntg --numa --offline
--op-offload -opt,--optimizer -o,--output,--output-file --output-format
-ofreq,--output-frequency --override-kv -ot,--override-tensor
--spec-draft-override-tensor,-otd,--override-tensor-draft -np,--parallel --parse-special --path
--pca-batch --pca-iter --penalize-nl --perf --poll --poll-batch
--spec-draft-poll-batch,--poll-batch-draft --spec-draft-poll,--poll-draft --pooling --port --pos
--positive-file --ppl --ppl-output-type --ppl-stride -pps --prefill-assistant --presence-penalty
-ptc,--print-token-count --prio --prio-batch --spec-draft-prio-batch,--prio-batch-draft
--spec-draft-prio,--prio-draft --process-output -p,--prompt --prompt-cache --prompt-cache-all
--prompt-cache-ro --props -rea,--reasoning --reasoning-budget --reasoning-budget-message
--reasoning-effort --reasoning-format --reasoning-preserve --repack --repeat-last-n
--repeat-penalty --rerank,--reranking --reuse-port -r,--reverse-prompt --rope-freq-base
--rope-freq-scale --rope-scale --rope-scaling --rpc --samplers --sampler-seq,--sampling-seq
--save-frequency --save-logits -s,--seed -ns,--sequences --server-base --show-count
--show-statistics --show-timings --simple-io -st,--single-turn --skip-chat-parsing
--sleep-idle-seconds -sps,--slot-prompt-similarity --slot-save-path --slots --spec-default
--spec-draft-backend-sampling --spec-draft-n-max --spec-draft-n-min --spec-draft-sampling
--spec-ngram-map-k-min-hits --spec-ngram-map-k-size-m --spec-ngram-map-k-size-n
--spec-ngram-map-k4v-min-hits --spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-size-n
--spec-ngram-min-hits --spec-ngram-mod-n-match --spec-ngram-mod-n-max --spec-ngram-mod-n-min
--spec-ngram-simple-min-hits --spec-ngram-simple-size-m --spec-ngram-simple-size-n
--spec-ngram-size-m --spec-ngram-size-n --spec-synth-len --spec-synth-rates --spec-type
-sp,--special -sm,--split-mode --spm-infill --sse-ping-interval --ssl-cert-file --ssl-key-file
--stdin -ctxcp,--ctx-checkpoints,--swa-checkpoints --swa-full -sys,--system-prompt
-sysf,--system-prompt-file --tags --temp,--temperature --tensor-filter -ts,--tensor-split --tfs
-tgs -t,--threads -tb,--threads-batch --spec-draft-threads-batch,-tbd,--threads-batch-draft
--spec-draft-threads,-td,--threads-draft --threads-http -to,--timeout --tools --tools-runtime
--top-k --top-nsigma,--top-n-sigma --top-p --tts-lang --tts-speaker-file --typical,--typical-p
-ub,--ubatch-size -h,--help,--usage -val-split,--val-split --verbose-prompt --version --video
--video-ffmpeg-dir --video-fps --video-timestamp-interval --vision-gemma-12b-default
--vision-gemma-4b-default --warmup --ui,--webui --ui-config,--webui-config
--ui-config-file,--webui-config-file --ui-mcp-proxy,--webui-mcp-proxy -wd,--weight-decay
--winogrande --winogrande-tasks --xtc-probability --xtc-threshold --yarn-attn-factor
--yarn-beta-fast --yarn-beta-slow --yarn-ext-factor --yarn-orig-ctx
";

/// A flag that nkeep does not have, but can run without.
pub struct Harmless {
    pub flag: &'static str,
    /// The values for which this holds. Empty for a flag that takes none.
    pub values: &'static [&'static str],
    /// What happens instead. `None` if the flag asks for what nkeep does anyway.
    pub instead: Option<&'static str>,
}

const fn already(flag: &'static str, values: &'static [&'static str]) -> Harmless {
    Harmless { flag, values, instead: None }
}

const fn ignored(
    flag: &'static str,
    values: &'static [&'static str],
    instead: &'static str,
) -> Harmless {
    Harmless { flag, values, instead: Some(instead) }
}

pub const HARMLESS: &[Harmless] = &[
    already("--jinja", &[]),
    already("--context-shift", &[]),
    already("--no-warmup", &[]),
    already("--mmproj-auto", &[]),
    already("--no-perf", &[]),
    already("--no-show-timings", &[]),
    already("--log-disable", &[]),
    already("--fit", &["on"]),
    already("--parallel", &["1"]),
    already("--split-mode", &["layer"]),
    already("--reasoning-format", &["auto", "deepseek"]),
    ignored("--split-mode", &["row", "tensor"], "several GPUs share a model by layers"),
    ignored("--reasoning-format", &["none"], "reasoning is kept apart from the answer"),
    ignored("--no-context-shift", &[], "a full window is swapped, and the reply goes on"),
    ignored("--no-mmproj", &[], "a projector is loaded only at the first image"),
    ignored("--special", &[], "the token that ends a turn is not shown"),
    ignored("--multiline-input", &[], "Ctrl+J starts a new line"),
    ignored("--simple-io", &[], "nkeep ask prints plain text"),
];

/// What does the job of a flag that is refused.
pub const SUBSTITUTES: &[(&str, &str)] = &[
    ("--list-devices", "nkeep doctor"),
    ("--cache-list", "nkeep models list"),
    ("--completion-bash", "nkeep completions bash"),
    ("--hf-token", "HF_TOKEN"),
    ("--verbose", "NKEEP_LOG=debug"),
    ("--server-base", "--server"),
    ("--main-gpu", "--device"),
    ("--split-mode", "--device"),
    ("--mcp-servers-json", "--mcp-config"),
    ("--chatml", "--chat-template chatml"),
    ("--prompt-cache", "--session"),
];

/// All spellings of llama.cpp's flag `name`. Empty if it has no such flag.
pub fn spellings(name: &str) -> Vec<&'static str> {
    let mut flags = all();
    flags.find(|spellings| spellings.contains(&name)).unwrap_or_default()
}

pub fn all() -> impl Iterator<Item = Vec<&'static str>> {
    FLAGS.split_whitespace().map(|flag| flag.split(',').collect())
}
