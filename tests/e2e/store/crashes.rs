//! SIGKILL at seeded random points under write load. `TOOLCELL_CRASHES=200` runs the long version.

use std::collections::HashMap;
use std::time::Duration;

use rand::{RngExt, SeedableRng};

use crate::harness::*;

const WRITERS: usize = 6;

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn no_crash_loses_or_repeats_an_answered_action() {
    let rounds: usize = std::env::var("TOOLCELL_CRASHES").map_or(15, |rounds| rounds.parse().unwrap());
    let home = Home::probe("keyvalue.quota = '1 GiB'\nfiles = [{ host = 'data', guest = '/data', write = true }]");
    let (token, mut random) = (home.token("ada", &[]), rand::rngs::StdRng::seed_from_u64(7));
    let call = |server: &Server, id: &str| {
        let arguments = steps(json!([{"append": ["/data/runs", format!("{id}\n")]}, {"increment": &id[..1]}]));
        code(&server.call(&token, &[("Idempotency-Key", id)], "probe_action", arguments).json()).to_owned()
    };
    let (mut outcomes, mut cut_off) = (HashMap::new(), vec![None::<String>; WRITERS]);
    for round in 0..=rounds {
        let (server, lifetime) = (Server::start(&home), Duration::from_micros(random.random_range(0..300_000)));
        // Each writer first repeats the call that the last crash cut off, as a careful client would.
        let writers = at_once(WRITERS + 1, |n| {
            let mut answered = Vec::new();
            if n == WRITERS && round < rounds {
                std::thread::sleep(lifetime);
                server.process.signal("KILL");
            }
            let fresh = (0..).map(|count| format!("{n}-{round}-{count}")).take_while(|_| n < WRITERS && round < rounds);
            for id in cut_off.get(n).cloned().flatten().into_iter().chain(fresh) {
                match call(&server, &id) {
                    lost if lost == "no answer" => return (answered, Some(id)),
                    outcome => answered.push((id, outcome)),
                }
            }
            (answered, None)
        });
        cut_off = writers.iter().map(|(_, id)| id.clone()).take(WRITERS).collect();
        outcomes.extend(writers.into_iter().flat_map(|(answered, _)| answered));
    }

    let runs = home.read("home/capabilities/probe/data/runs");
    let mut ran: HashMap<&str, usize> = HashMap::new();
    runs.lines().for_each(|id| *ran.entry(id).or_default() += 1);
    let mut recorded: HashMap<String, Vec<String>> = HashMap::new();
    for record in home.calls().iter().filter(|record| record["decision"] == "allowed") {
        recorded
            .entry(record["request_id"].as_str().unwrap().into())
            .or_default()
            .push(record["status"].as_str().unwrap().into());
    }
    assert!(ran.iter().all(|(id, runs)| *runs == 1 && recorded.contains_key(*id)), "nothing ran twice, or unrecorded");
    for (id, outcome) in &outcomes {
        assert!(outcome == "interrupted" || (outcome == "ok" && ran.contains_key(id.as_str())), "{id}: {outcome}");
        assert_eq!(recorded[id], [outcome.as_str()], "{id}");
    }
    for n in 0..WRITERS {
        let succeeded =
            outcomes.iter().filter(|(id, outcome)| id.starts_with(&n.to_string()) && *outcome == "ok").count();
        assert_eq!(home.act(json!([{"get": n.to_string()}]))["result"]["value"], succeeded);
    }
    let interrupted = outcomes.values().filter(|outcome| *outcome == "interrupted").count();
    eprintln!("{rounds} crashes, {} calls, {interrupted} interrupted", outcomes.len());
    assert!(interrupted > 0);
    home.run(&["audit", "verify"]).ok();
}
