//! The tool calls of a reply that have no result yet.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::chat::ToolCall;

#[derive(Default)]
pub(super) struct OpenCalls {
    by_position: BTreeMap<usize, ToolCall>,
    /// Some servers give several calls the same id.
    positions: HashMap<String, VecDeque<usize>>,
}

impl OpenCalls {
    pub fn new(calls: Vec<ToolCall>) -> Self {
        let mut open = Self::default();
        for (position, call) in calls.into_iter().enumerate() {
            open.positions.entry(call.id.clone()).or_default().push_back(position);
            open.by_position.insert(position, call);
        }
        open
    }

    /// Without an id, as from ollama, results come in the order of the calls.
    pub fn take(&mut self, id: Option<&str>) -> Option<ToolCall> {
        let id = id.or_else(|| Some(&self.by_position.first_key_value()?.1.id))?;
        let position = self.positions.get_mut(id)?.pop_front()?;
        self.by_position.remove(&position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(id: impl ToString, name: impl ToString) -> ToolCall {
        ToolCall { id: id.to_string(), name: name.to_string(), arguments: String::new() }
    }

    #[test]
    fn each_call_is_taken_once_by_its_id_or_in_order() {
        let mut open = OpenCalls::new(vec![call("a", 1), call("b", 2), call("a", 3), call("", 4)]);
        let taken = [Some("b"), None, Some("b"), Some("a"), None, None].map(|id| open.take(id));
        let names = taken.map(|call| call.map(|call| call.name).unwrap_or_default());
        assert_eq!(names, ["2", "1", "", "3", "4", ""]);
    }

    /// A search through the calls for each result would take minutes.
    #[test]
    fn the_most_results_of_an_import_may_come_in_reverse() {
        let ids = || (0..500_000).map(|id| id.to_string());
        let mut open = OpenCalls::new(ids().map(|id| call(id, "")).collect());
        assert!(ids().rev().all(|id| open.take(Some(&id)).is_some_and(|call| call.id == id)));
    }
}
