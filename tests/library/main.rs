//! The library as an embedder meets it. One binary, since each costs a link of Cranelift.

mod audit;
mod collector;
mod compile;
mod effort;
mod guards;
mod hints;
mod kernels;
mod layers;
mod limits;
mod loops;
mod metadata;
#[cfg(feature = "module")]
mod module;
mod oddities;
mod query;
mod remedies;
mod repeatability;
mod settings;
mod stores;
mod support;
