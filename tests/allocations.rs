//! Sampling a token allocates nothing. A crate of its own, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::Arc;

use nkeep::sampling::{HISTORY_CAPACITY, Overrides, Sampler, Settings, VocabFacts, inspect};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[allow(unsafe_code)]
// SAFETY: the system's allocator does all the work. The provided `realloc` calls `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on unchanged.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got this pointer from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_the_first_token_allocates() {
    const SIZE: usize = 6000;
    let facts = Arc::new(VocabFacts::new(std::iter::repeat_n((&b"word"[..], false), SIZE)));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut logits = vec![0.0; SIZE];
    for case in [
        "{}",
        r#"{"repeat-penalty":1.1,"frequency-penalty":0.1,"top-k":0}"#,
        r#"{"dry-multiplier":0.8,"top-nsigma":2,"typical":0.9,"xtc-probability":0.5}"#,
        r#"{"top-k":0,"top-p":1,"min-p":0,"dynatemp-range":0.5,"logit-bias":"7+1"}"#,
        r#"{"mirostat":2}"#,
    ] {
        let layer: Overrides = serde_json::from_str(case).unwrap();
        let at_start = ALLOCATIONS.get();
        let mut sampler = Sampler::new(facts.clone(), Settings::layered([&layer]), 1);
        // Nearly full, so that the ring wraps.
        sampler.set_history(&vec![3; HISTORY_CAPACITY - 50]);
        sampler.sample(&logits, None).unwrap();
        let warm = ALLOCATIONS.get();
        assert!(warm > at_start, "the allocator counts");
        for _ in 0..100 {
            let spread = rng.random_range(0.1..20.0);
            logits.fill_with(|| spread * rng.random::<f32>());
            let token = sampler.sample(&logits, None).unwrap();
            black_box(inspect(&logits, token));
            sampler.accept(token);
        }
        assert_eq!(ALLOCATIONS.get(), warm, "{case}");
    }
}
