use crate::desk::Desk;

#[test]
fn a_seed_gives_the_same_json_lines_each_time_and_another_seed_others() {
    let stream = |seed| Desk::new().run(&format!("generate agrawal --count 50 --seed {seed}")).out;
    assert_eq!(stream(1), stream(1));
    assert_ne!(stream(1), stream(2));
    let is_labelled =
        |line: &&str| serde_json::from_str::<serde_json::Value>(line).unwrap()["class"].is_string();
    assert_eq!(stream(1).lines().filter(is_labelled).count(), 50);
}

#[test]
fn wrong_options_are_refused_before_a_file_is_made() {
    let desk = Desk::new();
    desk.refuses(2, "generate sea --count 5 --noise 2 -o sea.csv", "--noise must be from 0 to 1");
    desk.refuses(2, "generate sea --count 5 -o sea.xlsx", "use CSV");
    desk.refuses(1, "generate sea --count 5 -o nowhere/sea.csv", "cannot write nowhere/sea.csv");
    assert!(desk.files().is_empty());
}
