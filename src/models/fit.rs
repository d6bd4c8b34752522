//! Whether a model fits this machine's memory, judged from its size alone.

use crate::engine::{System, host_memory};

/// A few thousand tokens of context and the working buffers take about this share of the weights'
/// size, and this much more.
const CONTEXT_SHARE: u64 = 10;
const BUFFERS: u64 = 400 << 20;
/// What the system and other programs are left.
const RAM_FOR_OTHERS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Gpu,
    /// Some layers on the GPU and the rest in RAM.
    Split,
    Ram,
    TooBig,
    Unknown,
}

impl Fit {
    /// Where it fits, for a column and for scripts.
    pub fn label(self) -> &'static str {
        match self {
            Self::Gpu => "GPU",
            Self::Split => "GPU+RAM",
            Self::Ram => "RAM",
            Self::TooBig => "no",
            Self::Unknown => "?",
        }
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    pub gpu: u64,
    /// `None` where the platform does not say.
    pub ram: Option<u64>,
}

impl Capacity {
    /// `released` is the size of a loaded model, which a new one would replace.
    pub fn probe(released: u64) -> Self {
        let gpus = System::probe().gpus;
        let free: u64 = gpus.iter().map(|gpu| gpu.free_bytes).sum();
        let gpu = (free + released).min(gpus.iter().map(|gpu| gpu.total_bytes).sum());
        // Apple's GPUs have no memory of their own.
        let shared = if cfg!(target_os = "macos") { gpu } else { 0 };
        Self { gpu, ram: host_memory().map(|ram| ram.saturating_sub(RAM_FOR_OTHERS + shared)) }
    }

    pub fn fit(self, size: u64) -> Fit {
        let needed = size.saturating_add(size / CONTEXT_SHARE + BUFFERS);
        match self.ram {
            _ if needed <= self.gpu => Fit::Gpu,
            None => Fit::Unknown,
            Some(ram) if needed > self.gpu + ram => Fit::TooBig,
            Some(_) if self.gpu > 0 => Fit::Split,
            Some(_) => Fit::Ram,
        }
    }
}

/// Looks for GPUs, which is slow, only if the RAM alone is too small.
pub fn exceeds_memory(size: u64) -> bool {
    host_memory().is_some_and(|ram| size > ram) && Capacity::probe(0).fit(size) == Fit::TooBig
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn a_model_needs_room_beyond_its_weights() {
        let fits = |gpu, ram| [4, 8, 23].map(|size| Capacity { gpu, ram }.fit(size * GIB));
        assert_eq!(fits(8 * GIB, Some(16 * GIB)), [Fit::Gpu, Fit::Split, Fit::TooBig]);
        assert_eq!(fits(0, Some(8 * GIB)), [Fit::Ram, Fit::TooBig, Fit::TooBig]);
        assert_eq!(fits(8 * GIB, None), [Fit::Gpu, Fit::Unknown, Fit::Unknown]);
    }

    #[test]
    #[cfg(unix)]
    fn this_machine_has_room_for_a_tiny_model_and_not_a_vast_one() {
        let here = Capacity::probe(0);
        assert!(![Fit::TooBig, Fit::Unknown].contains(&here.fit(1 << 20)), "{here:?}");
        assert_eq!(here.fit(1 << 50), Fit::TooBig);
    }
}
