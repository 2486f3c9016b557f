//! What `produce` refuses before it connects.

use crate::desk::Desk;

#[test]
fn wrong_options_and_files_are_refused_before_anything_is_sent() {
    let desk = Desk::with_loans();
    desk.write("scarpd.toml", desk.run("init loans.csv --label class").out);
    desk.write("other.csv", "pay,class\n1,a\n");
    desk.refuses(2, "produce loans.csv", "scarpd init");
    desk.refuses(2, "produce loans.csv -c scarpd.toml --rate 0", "records a second");
    desk.refuses(2, "produce loans.csv -c scarpd.toml --label-delay 5", "needs [labels]");
    desk.refuses(2, "produce other.csv -c scarpd.toml", "no column holds the field \"loan\"");
}
