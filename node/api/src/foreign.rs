//! What a reply that is not a node's most likely means.

use ureq::http::{HeaderMap, StatusCode, header};
use zpu_support::{secret::hide_password, text::quote};

/// Whether a proxy answers so while the node behind it is away or busy, so that waiting may help.
pub(crate) fn is_temporary(status: StatusCode) -> bool {
    status.is_server_error()
        || status == StatusCode::REQUEST_TIMEOUT
        || status == StatusCode::TOO_MANY_REQUESTS
}

/// The status, its likely cause and the next step. `error` is why the body could not be read.
pub(crate) fn explain(
    status: StatusCode,
    headers: &HeaderMap,
    error: &serde_json::Error,
) -> String {
    let location = headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
    let meaning = match status.as_u16() {
        200..300 if error.is_data() => {
            return format!("it answered {status} with other JSON: {}", quote(&error.to_string()));
        }
        200..300 => {
            "it is a page of some other server, such as a login page. Check the URL's port and path"
        }
        300..400 => {
            let place = location.map_or("elsewhere".into(), |url| quote(&hide_password(url)));
            return format!(
                "it answered {status}, which leads to {place}. No redirect is followed: give the node's own URL"
            );
        }
        400 => "a proxy could not read the request. If that port speaks TLS, use https://",
        401 => "a proxy wants a login. Give it as in https://USER:PASSWORD@HOST",
        403 => "a proxy or a firewall does not let this machine or this request through",
        404 => "there is no node under that path. Check the URL, and the proxy's location",
        405 | 501 => "the server there does not pass this method on to a node",
        407 => "the proxy wants a login. Give it in the proxy's variable, as USER:PASSWORD@HOST",
        413 => "a proxy takes no body this large. For nginx, raise client_max_body_size",
        429 => "a proxy limits the rate of requests",
        408 | 504 => "a proxy gave up waiting, so the node behind it is probably stuck or cut off",
        500.. => "that is a proxy's answer, so the node behind it is probably down or starting",
        _ => "that is some other server's answer. Check the URL",
    };
    format!("it answered {status}: {meaning}")
}
