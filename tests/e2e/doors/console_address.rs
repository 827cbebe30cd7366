//! One console for a home, and sessions that last no longer than its port is Toolcell's.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use crate::harness::*;

fn link_from(client: &mut Stdio, text: &str) -> String {
    let pending = client.call("probe_destroy", steps(json!([{"print": [text, 1]}])));
    pending["_meta"]["toolcell/error"]["approval_url"].as_str().unwrap().split('#').next().unwrap().into()
}

/// The client closes first. Otherwise the server's port would be in TIME_WAIT, and seem taken.
fn sign_in_and_close(home: &Home) -> Person {
    let link = home.run(&["console"]).ok();
    let (address, code) = link.trim().trim_start_matches("http://").split_once("/console#code=").unwrap();
    let body = json!({"code": code}).to_string();
    let mut stream = TcpStream::connect(address).unwrap();
    let head = format!("POST /console/api/sign-in HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}", body.len());
    write!(stream, "{head}\r\n\r\n{body}").unwrap();
    let mut answer = Vec::new();
    BufReader::new(stream).read_until(b'}', &mut answer).unwrap();
    let session = str::from_utf8(&answer).unwrap().rsplit('"').nth(1).unwrap().into();
    Person { address: address.into(), session }
}

fn keeper_of(home: &Home) -> Option<String> {
    let place = home.path("home/state/console.json");
    let is_keeper = |entry: &fs::DirEntry| {
        fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(place.to_str().unwrap()))
    };
    fs::read_dir("/proc").unwrap().flatten().find(is_keeper).map(|entry| entry.file_name().into_string().unwrap())
}

#[test]
fn every_process_gives_one_address_and_a_session_outlives_them_all() {
    let home = Home::probe("");
    let mut clients = [Stdio::start(&home), Stdio::start(&home)];
    let links = clients.each_mut().map(|client| link_from(client, "a"));
    let person = Person::of(&home, &[]);
    let later = Server::start(&home);
    assert_eq!(links, [(); 2].map(|()| format!("http://{}/console", person.address)));
    assert_eq!(link_from(&mut clients[1], "b"), links[0]);
    drop((clients, later));

    let mut restarted = Stdio::start(&home);
    assert_eq!(link_from(&mut restarted, "c"), links[0]);
    assert_eq!(person.waiting().as_array().unwrap().len(), 3);

    fs::remove_file(home.path("home/state/console.json")).unwrap();
    eventually("the keeper ends", || keeper_of(&home).is_none());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs Linux")]
fn a_session_ends_once_its_port_has_been_free() {
    let home = Home::probe("");
    let mut client = Stdio::start(&home);
    let link = link_from(&mut client, "a");
    let person = sign_in_and_close(&home);
    drop(client);
    assert!(TcpListener::bind(&person.address).is_err(), "nobody else can take the port meanwhile");
    Home::finish(&mut home.program("sh", &["-c", &format!("kill {}", keeper_of(&home).unwrap())]), b"").ok();
    eventually("the keeper has ended", || keeper_of(&home).is_none());

    let mut restarted = Stdio::start(&home);
    // Another test may have been given the port by now.
    let address = link_from(&mut restarted, "a").replace("http://", "").replace("/console", "");
    assert_eq!(Person { address, ..person }.send("approvals", Value::Null).status, 401, "{link}");
}

#[test]
fn a_link_ends_with_its_port() {
    let home = Home::probe("");
    let mut client = Stdio::start(&home);
    link_from(&mut client, "a");
    let link = home.run(&["console"]).ok();
    drop(client);
    let server = Server::start(&home);
    let elsewhere = format!("{}/console#{}", server.address, link.split_once('#').unwrap().1);
    assert_eq!(sign_in(&elsewhere).1.status, 401);
}

#[test]
fn a_public_url_is_the_address_even_for_a_stdio_server() {
    let home = Home::probe("").with_settings("http.public_url = 'https://tools.example.test'");
    let _server = Server::start(&home);
    assert_eq!(link_from(&mut Stdio::start(&home), "a"), "https://tools.example.test/console");
    assert_has(home.run(&["console", "--approver", "ada"]).ok(), "https://tools.example.test/console#code=");
}
