//! Command lines in the styles of model cards, and flags that are refused.

use super::{run, words};

#[test]
fn model_cards_command_lines_run() {
    for line in [
        // Qwen.
        "--jinja --color -ngl 99 -fa -sm row --temp 0.6 --top-k 20 --top-p 0.95 --min-p 0 \
         --presence-penalty 1.5 -c 40960 -n 32768 --no-context-shift",
        "-c 131072 --rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 32768",
        "-co -cnv -fa -ngl 80 -n 512",
        // Unsloth.
        "--threads 32 --ctx-size 16384 --n-gpu-layers 99 --seed 3407 --prio 2 --temp 0.6 \
         --repeat-penalty 1.1 --dry-multiplier 0.5 --min-p 0.01 -no-cnv \
         --samplers top_k;top_p;min_p;temperature;dry;typ_p;xtc",
        "--jinja -ngl 99 --threads -1 -ot .ffn_.*_exps.=CPU --cache-type-k q4_1 --top-k -1 \
         --min_p 0.01 --fit on --flash-attn on --special",
        r#"--chat-template-kwargs {"reasoning_effort":"high"} --n-cpu-moe 12 --no-warmup"#,
        // ggml-org.
        "-c 0 -fa --jinja --reasoning-format none -b 2048 -ub 2048",
        // Older cards.
        "-ngl 35 --color -c 4096 --temp 0.7 --repeat_penalty 1.1 -n -1 -e -i -r User: \
         --repeat-last-n -1 --dry-penalty-last-n -1 --no-mmap --mlock --device none",
    ] {
        let ran = run(&words(line), &["-p", "Hi"]).ok();
        assert!(ran.stdout.len() > 3, "{line}: {ran:?}");
        let asked = run(&[&["ask"], &words(line)[..]].concat(), &["-p", "Hi"]).ok();
        assert!(ran.stdout.ends_with(&asked.stdout), "{line}: {ran:?} {asked:?}");
    }
}

#[test]
fn a_flag_that_nkeep_lacks_is_named() {
    for flag in ["-nkvo", "-mg", "-cb", "-bs", "-np", "--override-kv", "--no-jinja", "-v"] {
        for command in [&[][..], &["ask"]] {
            run(command, &[flag, "2"]).assert_fails(2, &format!("llama.cpp's {flag} "));
        }
    }
    let ran = run(&["-st", "-sm", "row", "--jinja"], &["-p", "Hi"]).ok();
    let notices: Vec<_> = ran.stderr.lines().filter(|line| line.contains("unsupported")).collect();
    assert!(matches!(notices[..], [only] if only.contains("-sm row")), "{ran:?}");
}

#[test]
fn a_bad_value_names_its_flag_and_the_choices() {
    for (line, status, cause) in [
        ("--device CUDA99", 1, "--device CUDA99"),
        ("-ot exps=CUDA99", 1, "choose from CPU"),
        ("-ot (exps=CPU", 1, "pattern of --override-tensor"),
        ("-ot exps", 2, "REGEX=DEVICE"),
        ("-ctk q3_k", 2, "iq4_nl"),
        ("--rope-scale -2", 2, "above 0"),
        ("--samplers top_k;infill", 2, "\"infill\" is unsupported"),
        ("--prio 4", 2, "--prio"),
        ("--reasoning-budget -2", 2, "-1 for no limit"),
    ] {
        run(&["ask", "Hi"], &words(line)).assert_fails(status, cause);
    }
}

#[test]
fn a_value_that_looks_like_a_flag_stays_a_value() {
    let prompt = run(&["ask", "--print-prompt"], &["--system", "-fa", "-p", "-cnv"]).ok().stdout;
    assert!(prompt.contains("system\n-fa<") && prompt.contains("user\n-cnv<"), "{prompt}");
    assert!(run(&["-no-cnv", "-p", "--help"], &[]).ok().stdout.starts_with("--help"));
}
