use crate::desk::Desk;

#[test]
fn the_demo_learns_rules_and_ends_by_itself_even_in_the_middle_of_a_window() {
    let ran = Desk::new().run("demo --records 3003");
    for part in ["3,003 loans", "credit_score is", "% right in all"] {
        assert!(ran.out.contains(part), "{part:?} is not in:\n{}", ran.out);
    }
    assert_eq!(ran.err, "");
}
