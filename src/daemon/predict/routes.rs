//! The listener's routes, which `docs/openapi.json` describes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use scarpd_core::record::{Code, Decoded};
use scarpd_core::roles::decide::{Decider, ModelStore, ShardModels};
use scarpd_core::stage::{DecideSettings, Plan};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::access::Access;
use super::array;
use super::refusal::Refusal;
use crate::observe::{DecisionMetrics, Via};

const OPENAPI: &str = include_str!("../../../docs/openapi.json");
const OK: &str = r#"{"status":"ok"}"#;
/// The most records in one request.
const MAX_RECORDS: usize = 1000;
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// The memory that all large answers together may hold until their clients have read them.
const UNREAD_BYTES: usize = 64 << 20;
/// An answer up to this size does not count as large, so slow readers can never block it. There is
/// at most one for each connection.
const SMALL_ANSWER_BYTES: usize = 64 << 10;

/// An answer that gives its share of [`UNREAD_BYTES`] back when it is sent or its client is gone.
struct UnreadAnswer {
    json: Box<[u8]>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for UnreadAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

pub struct Routes {
    plan: Arc<Plan>,
    pub(super) access: Access,
    models: Arc<ModelStore>,
    metrics: Arc<DecisionMetrics>,
    /// The deciders that are not in use. There are never more than the server has threads.
    deciders: Mutex<Vec<Decider>>,
    /// One permit for each free byte of [`UNREAD_BYTES`].
    unread: Arc<Semaphore>,
}

impl Routes {
    pub fn new(
        plan: Arc<Plan>,
        access: Access,
        models: Arc<ModelStore>,
        metrics: Arc<DecisionMetrics>,
    ) -> Self {
        let unread = Arc::new(Semaphore::new(UNREAD_BYTES));
        Self { plan, access, models, metrics, deciders: Mutex::default(), unread }
    }

    pub(super) fn settings(&self) -> &DecideSettings {
        &self.plan.decide
    }

    pub(super) fn into_router(self) -> Router {
        type Shared = State<Arc<Routes>>;
        let predict = async |State(routes): Shared, request: Request| {
            let answered = routes.predict(request).await;
            answered.inspect_err(|refusal| routes.metrics.refused(refusal.status.as_str()))
        };
        // The listener is ready once it knows its models, even while the brokers are away.
        let readiness = async |State(routes): Shared| routes.models_of(None).map(|_| OK);
        let wrong_method = async || {
            let message = "use POST for /predict, and GET for the other routes";
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        };
        let wrong_path = async || {
            Refusal::new(StatusCode::NOT_FOUND, "not_found", "send records to POST /predict")
        };
        let as_json = async |response: Response| {
            ([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")], response)
        };
        Router::new()
            .route("/predict", post(predict))
            .route("/healthz", get(OK))
            .route("/readyz", get(readiness))
            .route("/openapi.json", get(OPENAPI))
            .method_not_allowed_fallback(wrong_method)
            .fallback(wrong_path)
            .layer(map_response(as_json))
            .with_state(Arc::new(self))
    }

    fn models_of(&self, query: Option<&str>) -> Result<ShardModels, Refusal> {
        let shard =
            query.and_then(|query| query.split('&').find_map(|it| it.strip_prefix("shard=")));
        let shards = self.models.shards();
        let shard = shard.unwrap_or("0").parse().ok().filter(|shard| shards.contains(shard));
        let shard = shard.ok_or_else(|| {
            let message = format!("the shard must be a number from 0 to {}", shards.end - 1);
            Refusal::new(StatusCode::BAD_REQUEST, "unknown_shard", message)
        })?;
        self.models.get(shard).ok_or_else(|| {
            let message = "the models have not been read from Kafka yet";
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", message)
        })
    }

    async fn predict(&self, request: Request) -> Result<Bytes, Refusal> {
        let authorization = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        if !self.access.allows(authorization) {
            let message = "send the token in the header `Authorization: Bearer TOKEN`";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
        }
        let (head, body) = request.into_parts();
        let mut encodings = head.headers.get_all(CONTENT_ENCODING).iter();
        if encodings.any(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity")) {
            let message = "send the body uncompressed, without Content-Encoding";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "compressed", message));
        }
        let body = self.read_body(body).await?;
        let began = Instant::now();
        // All the records of a request are decided by one model, even if it is replaced meanwhile.
        let models = self.models_of(head.uri.query())?;
        let deciders = || self.deciders.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = deciders().pop();
        let mut decider = idle.unwrap_or_else(|| Decider::new(self.plan.clone()));
        let decided = decide(&mut decider, &body, &models);
        let took = began.elapsed();
        let sightings = decider.take_sightings();
        let answer = decided.and_then(|(json, count)| {
            let answer = self.reserve_memory(json)?;
            self.metrics.decided(Via::Http, std::iter::repeat_n(took, count));
            self.metrics.role.add_sightings(sightings);
            Ok(answer)
        });
        deciders().push(decider);
        answer
    }

    fn reserve_memory(&self, json: Vec<u8>) -> Result<Bytes, Refusal> {
        if json.len() <= SMALL_ANSWER_BYTES {
            return Ok(json.into());
        }
        let share =
            self.unread.clone().try_acquire_many_owned(json.len() as u32).map_err(|_| {
                let message =
                    "too many large answers are still unread: try again, or send fewer records";
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "busy", message)
            })?;
        Ok(Bytes::from_owner(UnreadAnswer { json: json.into(), _share: share }))
    }

    async fn read_body(&self, body: Body) -> Result<Bytes, Refusal> {
        let DecideSettings { max_body_bytes, timeout, .. } = *self.settings();
        let too_large = || {
            let message = format!("keep a request within decide.max_body_bytes, {max_body_bytes}");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Code::TooLarge.as_str(), message)
        };
        if body.size_hint().lower() > max_body_bytes as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(timeout, Limited::new(body, max_body_bytes).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(_)) => Err(Refusal::of_record(Code::NotJson.into())),
            Err(_) => {
                let message = "the body did not arrive within decide.timeout";
                Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "timeout", message))
            }
        }
    }
}

/// Decides one record, or an array of them. Returns the JSON, and the number of decisions.
fn decide(
    decider: &mut Decider,
    body: &[u8],
    models: &ShardModels,
) -> Result<(Vec<u8>, usize), Refusal> {
    let (now, mut out) = (SystemTime::now().into(), Vec::with_capacity(1024));
    let mut decide_one =
        |json: &[u8], out: &mut Vec<u8>| match decider.decide_request(json, now, models, out) {
            Decoded::Accepted => Ok(()),
            Decoded::Rejected(reject) => Err(Refusal::of_record(reject)),
            Decoded::Skipped(why) => Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                why.as_str(),
                "record.only leaves this record out",
            )),
        };
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if !text.trim_ascii_start().starts_with(b"[") {
        return decide_one(body, &mut out).map(|()| (out, 1));
    }
    let records = array::elements(text, MAX_RECORDS + 1)
        .ok_or_else(|| Refusal::of_record(Code::NotJson.into()))?;
    if records.len() > MAX_RECORDS {
        let message = format!("send at most {MAX_RECORDS} records in one request");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "too_many_records", message));
    }
    out.push(b'[');
    for (index, record) in records.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        decide_one(record, &mut out).map_err(|refusal| refusal.at_index(index))?;
        if out.len() > MAX_ANSWER_BYTES {
            let message =
                format!("the answer would be over 16 MiB: send at most {index} such records");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "answer_too_large", message));
        }
    }
    out.push(b']');
    Ok((out, records.len()))
}
