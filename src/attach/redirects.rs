//! Keeps a public site from redirecting to this machine or its network. A name is judged by the
//! look-up that the connection is made from, so it cannot answer differently for the two.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Url};

const MOST_REDIRECTS: usize = 10;

type Refusal = &'static str;

/// For a client that fetches `url` and nothing else.
pub fn guard(client: ClientBuilder, url: &Url) -> ClientBuilder {
    let route = SharedRoute(Arc::new(Mutex::new(Route::new(url))));
    client.dns_resolver(route.clone()).redirect(Policy::custom(move |attempt| {
        let allowed = route.lock().redirect(attempt.url());
        match allowed {
            Ok(()) => attempt.follow(),
            Err(refusal) => attempt.error(refusal),
        }
    }))
}

/// How far a fetch has come.
struct Route {
    /// The one that is asked now.
    host: String,
    redirects: usize,
    began_private: bool,
}

impl Route {
    fn new(url: &Url) -> Self {
        Self { host: host_of(url).into(), redirects: 0, began_private: is_private_host(url) }
    }

    fn redirect(&mut self, url: &Url) -> Result<(), Refusal> {
        (self.host, self.redirects) = (host_of(url).into(), self.redirects + 1);
        if self.redirects > MOST_REDIRECTS {
            return Err("it redirects too often");
        }
        self.reach(is_private_host(url))
    }

    fn resolved(&mut self, name: &str, addresses: &[SocketAddr]) -> Result<(), Refusal> {
        // Any other name is the user's proxy.
        self.reach(name == self.host && addresses.iter().any(|socket| is_private(socket.ip())))
    }

    fn reach(&mut self, is_private: bool) -> Result<(), Refusal> {
        self.began_private |= is_private && self.redirects == 0;
        match is_private && !self.began_private {
            true => Err("it redirects to a private address"),
            false => Ok(()),
        }
    }
}

#[derive(Clone)]
struct SharedRoute(Arc<Mutex<Route>>);

impl SharedRoute {
    fn lock(&self) -> MutexGuard<'_, Route> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Resolve for SharedRoute {
    fn resolve(&self, name: Name) -> Resolving {
        let route = self.clone();
        Box::pin(async move {
            let addresses = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            route.lock().resolved(name.as_str(), &addresses)?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

/// As far as its spelling shows. An IP address is never looked up, nor any name behind a proxy.
fn is_private_host(url: &Url) -> bool {
    let host = host_of(url).trim_matches(['[', ']', '.']);
    host.rsplit('.').next() == Some("localhost") || host.parse().is_ok_and(is_private)
}

fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => true,
        IpAddr::V4(address) => address.is_private() || address.is_link_local(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(host: &str) -> Url {
        Url::parse(&format!("http://{host}/")).unwrap()
    }

    #[test]
    fn private_hosts_are_known_however_they_are_spelled() {
        let is_private = |host| is_private_host(&url(host));
        let private = ["localhost.", "a.localhost", "0x7f.1", "[::ffff:10.0.0.1]", "[fe80::1]"];
        assert!(private.into_iter().all(is_private));
        assert!(!["192.0.2.1", "[2001:db8::1]"].into_iter().any(is_private));
    }

    #[test]
    fn only_a_private_site_may_lead_to_a_name_with_a_private_address() {
        let [public, private] = [[192, 0, 2, 1], [10, 0, 0, 1]].map(|ip| SocketAddr::from((ip, 0)));
        for (first, is_allowed) in [(public, false), (private, true)] {
            for next in ["a.test", "b.test"] {
                let mut route = Route::new(&url("a.test"));
                route.resolved("a.test", &[first]).unwrap();
                route.redirect(&url(next)).unwrap();
                assert_eq!(route.resolved(next, &[public, private]).is_ok(), is_allowed);
            }
        }
    }

    #[tokio::test]
    async fn a_refused_name_yields_no_address_to_connect_to() {
        let route = Route { host: "localhost".into(), redirects: 1, began_private: false };
        let found = SharedRoute(Arc::new(Mutex::new(route))).resolve("localhost".parse().unwrap());
        assert!(found.await.err().unwrap().to_string().contains("private address"));
    }
}
