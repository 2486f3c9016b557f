//! An example of every stored format that a release has written. Never change one: add the next.

mod application;
mod models;
