//! `POST /predict` from a snapshot file, which needs no broker.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use openssl::ssl::{SslConnector, SslMethod};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::decisions::{answer, is_true_of};
use crate::rig::listener::{Listener, check_answer};
use crate::rig::{Instance, assert_says, wait_until};

const TOKEN: &str = "a-token-for-tests-and-nothing-else";

/// A folder with `loans.jsonl`, a model of it in `model.json`, and a token.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        // Without noise nearly every score is 0 or 1, whatever the threshold.
        desk.run("generate loans --count 1500 --noise 0.1 -o loans.jsonl");
        desk.run("evaluate loans.jsonl --label class --save-snapshot model.json");
        std::fs::write(desk.0.path().join("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
        desk
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scarpd"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn start(&self, settings: &str) -> Instance {
        let settings =
            format!("http.listen=127.0.0.1:0 decide.listen=127.0.0.1:0 log.level=trace {settings}");
        let mut command = self.command("run --role decide --snapshot model.json");
        command.args(settings.split_whitespace().flat_map(|one| ["--set", one]));
        Instance::spawn(command, self.0.path().join("log"))
    }

    fn records(&self) -> Vec<Value> {
        let lines = std::fs::read_to_string(self.0.path().join("loans.jsonl")).unwrap();
        lines.lines().take(1000).map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Sends these bytes as they are, and reads until the server closes the connection.
fn exchange(mut stream: impl Read + Write, request: &str) -> String {
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn connect(listener: &Listener) -> TcpStream {
    let stream = TcpStream::connect(&listener.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream
}

#[track_caller]
fn assert_refused(reply: &str, status: u16) {
    assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
    let json = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(check_answer("post", "/predict", status, &json), Ok(()));
}

#[test]
fn a_snapshot_alone_answers_as_model_predict_does_and_with_true_reasons() {
    let desk = Desk::new();
    let instance = desk.start("");
    let (listener, records) = (Listener::of(&instance), desk.records());
    let (status, decisions) = listener.post("/predict", json!(records).to_string());
    assert_eq!((status, decisions.as_array().unwrap().len()), (200, 1000));
    let by_file = desk.run("model predict loans.jsonl --snapshot model.json");
    for ((decision, line), record) in
        decisions.as_array().unwrap().iter().zip(by_file.lines()).zip(&records)
    {
        assert_eq!(answer(decision), answer(&serde_json::from_str(line).unwrap()));
        assert!(decision["reason"].as_array().unwrap().iter().all(|it| is_true_of(it, record)));
    }
    assert_eq!(answer(&listener.post("/predict", records[7].to_string()).1), answer(&decisions[7]));
    assert_eq!(listener.post("/predict", " []"), (200, json!([])));
    for route in ["/healthz", "/readyz", "/openapi.json"] {
        assert_eq!(listener.get(route).0, 200);
    }
    assert_eq!(instance.metric("scarpd_decisions_total", "http"), 1001.0);
    instance.stop();

    for (member, wrong) in [("by", json!("luck")), ("score", json!(2)), ("source", json!({}))] {
        let mut decision = decisions[0].clone();
        decision[member] = wrong;
        assert!(check_answer("post", "/predict", 200, &decision).is_err(), "{member}");
    }
}

#[test]
fn the_threshold_is_the_probability_from_which_the_positive_label_is_the_answer() {
    let desk = Desk::new();
    let refusals = [0.05, 0.95].map(|threshold| {
        let instance = desk.start(&format!("record.positive=refuse decide.threshold={threshold}"));
        let decisions =
            Listener::of(&instance).post("/predict", json!(desk.records()).to_string()).1;
        let decisions = decisions.as_array().unwrap();
        for decision in decisions.iter().filter(|it| it["score"] != threshold) {
            let is_over = decision["score"].as_f64().unwrap() > threshold;
            assert_eq!(decision["predicted"] == "refuse", is_over, "{decision}");
        }
        decisions.iter().filter(|decision| decision["predicted"] == "refuse").count()
    });
    assert!(refusals[0] > refusals[1] + 50, "{refusals:?}");
}

#[test]
fn a_bad_request_gets_its_code_and_its_content_goes_nowhere() {
    let desk = Desk::new();
    let instance = desk.start("decide.token_file=token decide.max_body_bytes=20000");
    let mut listener = Listener::of(&instance);
    for token in [None, Some("MARK"), Some(&TOKEN[1..])] {
        listener.token = token;
        assert_eq!(listener.post("/predict", "{}").1["code"], "unauthorized");
    }
    listener.token = Some(TOKEN);
    let many = json!(vec![json!({ "age": 1 }); 1001]).to_string();
    for (target, body, status, code) in [
        ("/predict", &br#"{"salary":"MARK"}"#[..], 400, "not_a_number"),
        ("/predict", br#"[{"age":1},{"job":["MARK"]}]"#, 400, "not_text"),
        ("/predict", br#"[{"age":1},"MARK"]"#, 400, "not_an_object"),
        ("/predict", br#"[{"MARK":"#, 400, "not_json"),
        ("/predict", br#"{"MARK":1}"#, 400, "no_known_field"),
        ("/predict", b"", 400, "not_json"),
        ("/predict?shard=MARK", br#"{"age":1}"#, 400, "unknown_shard"),
        ("/predict?shard=1", br#"{"age":1}"#, 400, "unknown_shard"),
        ("/predict", many.as_bytes(), 413, "too_many_records"),
    ] {
        let (got, refusal) = listener.post(target, body);
        assert_eq!((got, refusal["code"].as_str().unwrap()), (status, code));
        assert!(!refusal.to_string().contains("MARK"), "{refusal}");
    }
    let refusal = listener.post("/predict", r#"[{"age":1},{"age":"old"}]"#).1;
    assert_eq!([&refusal["index"], &refusal["field"]], [&json!(1), &json!("age")]);

    let head = format!(
        "POST /predict HTTP/1.1\r\nHost: a\r\nConnection: close\r\nAuthorization: bearer {TOKEN}\r\n"
    );
    assert_refused(
        &exchange(connect(&listener), &format!("{head}Content-Length: 99999999999\r\n\r\n")),
        413,
    );
    let chunked = format!("{head}Transfer-Encoding: chunked\r\n\r\n4e21\r\n{}", " ".repeat(20_001));
    assert_refused(&exchange(connect(&listener), &chunked), 413);
    assert_says(
        &exchange(connect(&listener), &(head.replace("POST", "GET") + "\r\n")),
        &["405", "allow: POST"],
    );
    let emitted = instance.get("/metrics").1 + &instance.stop();
    assert!(!emitted.contains("MARK") && !emitted.contains(TOKEN), "{emitted}");
}

#[test]
fn a_slow_client_loses_its_connection_and_the_next_one_gets_its_place() {
    let desk = Desk::new();
    let instance = desk.start("decide.timeout=2s decide.max_connections=1");
    let listener = Listener::of(&instance);
    let mut silent = connect(&listener);
    // This waits for the one place, so the silent connection has been closed by then.
    let unfinished = "POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{";
    let health = exchange(
        connect(&listener),
        "GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
    );
    silent.set_nonblocking(true).unwrap();
    assert!(health.contains("200 OK") && silent.read(&mut [0; 64]).is_ok());
    assert_refused(&exchange(connect(&listener), unfinished), 408);
    instance.stop();
}

#[test]
fn tls_is_served_and_unsafe_or_broken_settings_are_refused() {
    let desk = Desk::new();
    for name in ["server", "other"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        );
        let made = Command::new("openssl").current_dir(&desk.0).args(arguments.split(' ')).output();
        assert!(made.unwrap().status.success());
    }
    let instance = desk.start("decide.cert_file=server.crt decide.key_file=server.key");
    let listener = Listener::of(&instance);
    let mut connector = SslConnector::builder(SslMethod::tls_client()).unwrap();
    connector.set_ca_file(desk.0.path().join("server.crt")).unwrap();
    let stream = connector.build().connect("127.0.0.1", connect(&listener)).unwrap();
    let request = request("Connection: close\r\n", &desk.records()[0].to_string());
    assert_says(&exchange(stream, &request), &["200 OK", r#""predicted":""#]);
    assert_says(&instance.stop(), &["serving POST https://"]);

    for (settings, words) in [
        ("decide.listen=0.0.0.0:0", "needs decide.token_file"),
        ("decide.token_file=model.json.absent", "cannot read"),
        ("decide.token_file=server.crt", "must hold one token"),
        ("decide.cert_file=server.crt", "set the other one too"),
        ("decide.cert_file=token decide.key_file=server.key", "holds no certificate"),
        ("decide.cert_file=server.crt decide.key_file=other.key", "cannot be used together"),
        ("decide.threshold=20", "from 0 to 1"),
        ("record.positive=Refuse", r#"record.positive is "Refuse", and the model has not learnt"#),
    ] {
        let ended = desk.start(settings).ended();
        assert_eq!(ended.code, Some(2), "{}", ended.text);
        assert_says(&ended.text, &[words]);
    }
}

const HEALTH: &str = "GET /readyz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";

fn request(headers: &str, body: &str) -> String {
    let length = body.len();
    format!("POST /predict HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: {length}\r\n\r\n{body}")
}

#[test]
fn keep_alive_clients_give_way_to_a_newcomer_whether_busy_or_idle_and_lose_no_request() {
    let desk = Desk::new();
    let instance = desk.start("decide.timeout=1h decide.max_connections=2 log.level=info");
    let listener = Listener::of(&instance);
    let (answered, is_over) = ([0, 0].map(AtomicUsize::new), AtomicBool::new(false));
    let replies = std::thread::scope(|scope| {
        for count in &answered {
            let (client, is_over) = (Listener::of(&instance), &is_over);
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    assert_eq!(client.post("/predict", r#"{"age":40}"#).0, 200);
                    count.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        wait_until("both are busy", || answered.iter().all(|it| it.load(Ordering::Relaxed) > 5));
        let probes = scope.spawn(|| [(); 5].map(|()| exchange(connect(&listener), HEALTH))).join();
        is_over.store(true, Ordering::Relaxed);
        probes.unwrap()
    });
    assert!(replies.iter().all(|reply| reply.contains("200 OK")));
    let _idle = [connect(&listener), connect(&listener)];
    assert_says(&exchange(connect(&listener), HEALTH), &["200 OK"]);
}

#[test]
fn a_compressed_or_oversized_body_gets_its_own_status_and_an_array_takes_what_one_record_does() {
    let desk = Desk::new();
    let instance = desk.start("");
    let listener = Listener::of(&instance);
    let zipped = request("Connection: close\r\nContent-Encoding: gzip\r\n", "\x1f");
    assert_refused(&exchange(connect(&listener), &zipped), 415);
    // The whole body is written before the answer is read, as most clients do.
    assert_refused(&exchange(connect(&listener), &request("", &" ".repeat(30 << 20))), 413);
    let record = r#"{"age":NaN,"salary":1}"#;
    let (status, decisions) = listener.post("/predict", format!("[{record},{record}]"));
    assert_eq!(status, 200);
    assert_eq!(answer(&decisions[1]), answer(&listener.post("/predict", record).1));
}

#[test]
fn an_answer_is_bounded_and_so_are_the_answers_that_nobody_reads() {
    let desk = Desk::new();
    // Each decision lists every declared id, so these make it about 26 kB.
    let id = |n| format!(r#"{{ name = "{n:x>125}", type = "id" }},"#);
    let ids: String = (0..195).map(id).collect();
    let snapshot = std::fs::read(desk.0.path().join("model.json")).unwrap();
    let snapshot: Value = serde_json::from_slice(&snapshot).unwrap();
    let field = |it: &Value| format!("{{ name = {}, type = {} }},", it["name"], it["type"]);
    let fields: String = snapshot["fields"].as_array().unwrap().iter().map(field).collect();
    std::fs::write(desk.0.path().join("wide.toml"), format!("fields = [{fields}{ids}]")).unwrap();
    let mut command = desk.command("run --role decide --snapshot model.json -c wide.toml");
    for setting in ["http.listen=127.0.0.1:0", "decide.listen=127.0.0.1:0", "decide.timeout=1h"] {
        command.args(["--set", setting]);
    }
    let instance = Instance::spawn(command, desk.0.path().join("log"));
    let listener = Listener::of(&instance);
    let records = |count| json!(vec![json!({ "age": 1 }); count]).to_string();
    assert_eq!(listener.post("/predict", records(1000)).1["code"], "answer_too_large");

    let ask_without_reading = || {
        let (mut stream, mut status) = (connect(&listener), [0; 12]);
        stream.write_all(request("", &records(560)).as_bytes()).unwrap();
        stream.read_exact(&mut status).unwrap();
        (stream, status.ends_with(b"200"))
    };
    let slow = [(); 5].map(|()| ask_without_reading());
    assert_eq!(slow.each_ref().map(|(_, is_ok)| *is_ok), [true, true, true, true, false]);
    assert_eq!(listener.post("/predict", records(560)).1["code"], "busy");
    assert_eq!(listener.post("/predict", records(1)).0, 200);
    drop(slow);
    wait_until("the memory is free again", || ask_without_reading().1);
}
