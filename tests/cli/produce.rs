//! What `produce` refuses before it connects.

use std::net::TcpListener;

use crate::desk::Desk;

#[test]
fn wrong_options_and_files_are_refused_before_anything_is_sent() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let brokers = format!("--set kafka.brokers={}", broker.local_addr().unwrap());
    let desk = Desk::with_loans();
    desk.write("scarpd.toml", desk.run(&format!("init loans.csv --label class {brokers}")).out);
    desk.write("other.csv", "pay,class\n1,a\n");
    desk.refuses(2, &format!("produce loans.csv {brokers}"), "scarpd init");
    desk.refuses(2, "produce loans.csv -c scarpd.toml --rate 0", "records a second");
    desk.refuses(2, "produce loans.csv -c scarpd.toml --label-delay 5", "needs [labels]");
    desk.refuses(2, "produce other.csv -c scarpd.toml", "no column holds the field \"loan\"");
    broker.set_nonblocking(true).unwrap();
    assert!(broker.accept().is_err());
}
