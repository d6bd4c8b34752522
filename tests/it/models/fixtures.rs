use crate::support::{Kind, fixture, fixture_with_seed};

#[test]
fn another_seed_gives_other_weights_of_the_same_shape() {
    for kind in Kind::ALL {
        let first = std::fs::read(fixture(kind)).unwrap();
        let second = std::fs::read(fixture_with_seed(kind, 1)).unwrap();
        assert_eq!(first.len(), second.len());
        assert!(first != second);
    }
}
