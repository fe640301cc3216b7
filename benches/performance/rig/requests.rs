//! Counts the requests that a Consul agent serves, from its own log. All but a GET is a write.

use std::{
    net::SocketAddr,
    thread::{self, JoinHandle},
};

use super::{agents::Agent, http::Connection};

/// A request for this service marks the end in an agent's log.
const END: &str = "/v1/agent/service/end-of-the-count";

pub struct Requests {
    agent: SocketAddr,
    log: JoinHandle<String>,
}

pub struct Served {
    pub reads: usize,
    pub writes: usize,
}

impl Requests {
    pub fn follow(agent: &Agent) -> Self {
        let mut connection = agent.connect();
        connection.send("GET", "/v1/agent/monitor?loglevel=debug", "").unwrap();
        assert_eq!(connection.head().unwrap().0, 200, "the answer to a request for the log");
        let log = thread::spawn(move || {
            let mut log = String::new();
            loop {
                let chunk = connection.chunk().unwrap().expect("the agent's log goes on");
                log += &chunk;
                if chunk.contains(END) {
                    return log;
                }
            }
        });
        Self { agent: agent.address(), log }
    }

    /// There must have been a read, which shows that the count was live.
    pub fn count(self) -> Served {
        Connection::open(self.agent).unwrap().call("GET", END, "").unwrap();
        let log = self.log.join().unwrap();
        let served = |line: &&str| line.contains("Request finished") && !line.contains(END);
        let (gets, others): (Vec<_>, Vec<_>) =
            log.lines().filter(served).partition(|line| line.contains("method=GET"));
        assert!(!gets.is_empty(), "an agent's log shows none of the controller's reads");
        Served { reads: gets.len(), writes: others.len() }
    }
}
