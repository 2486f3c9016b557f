//! Metrics, health, HTTP and logs.

mod http;
mod logs;

pub use http::HttpSettings;
pub use logs::LogSettings;
