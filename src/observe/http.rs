//! The `[http]` table, and its four routes.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;

use super::Telemetry;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HttpSettings {
    pub listen: SocketAddr,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9464).into() }
    }
}

type Shared = State<Arc<Telemetry>>;

pub async fn serve(listener: tokio::net::TcpListener, telemetry: Arc<Telemetry>) {
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async |State(all): Shared| verdict(all.health.liveness())))
        .route("/readyz", get(async |State(all): Shared| verdict(all.health.readiness())))
        .route("/model", get(model))
        .with_state(telemetry);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the HTTP server has failed: {error}");
    }
}

async fn metrics(State(telemetry): Shared) -> Response {
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], telemetry.metrics()).into_response()
}

fn verdict(check: Result<(), String>) -> Response {
    match check {
        Ok(()) => "ok\n".into_response(),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n").into_response(),
    }
}

async fn model(State(telemetry): Shared, RawQuery(query): RawQuery) -> Response {
    let query = query.unwrap_or_default();
    let shard = query.split('&').find_map(|pair| pair.strip_prefix("shard="));
    let Ok(shard) = shard.map(str::parse).transpose() else {
        return (StatusCode::BAD_REQUEST, "the shard must be a number\n").into_response();
    };
    match telemetry.snapshot(shard) {
        Some(json) => ([(header::CONTENT_TYPE, "application/json")], json.to_vec()).into_response(),
        None => {
            let why = "no model here: nothing is learnt yet, or another instance has the shard\n";
            (StatusCode::NOT_FOUND, why).into_response()
        }
    }
}
