//! What a component can and cannot do.

mod cache;
mod examples;
mod file_tools;
mod files;
mod guarded_paths;
mod keyvalue;
mod languages;
mod limits;
mod network;
mod plain;
