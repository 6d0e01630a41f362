//! A line that decodes, from a rig or from a node, reads back the same.

#![no_main]

use zpu_fuzz::stratum::{MAX_LINE, Message, Request, read_line};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(line) = read_line(&mut &*bytes) else { return };
    assert!(line.len() <= MAX_LINE + 2);
    // Escapes can make a line longer than it came.
    let fits = |line: &String| line.len() <= MAX_LINE;
    if let Ok((_, Ok(request))) = Request::decode(&line)
        && let Some(again) = Some(request.encode(1)).filter(fits)
    {
        assert!(Request::decode(again.as_bytes()) == Ok((1.into(), Ok(request))));
    }
    if let Ok(Some(message)) = Message::decode(&line)
        && let Some(again) = Some(message.encode()).filter(fits)
    {
        assert_eq!(again.matches('\n').count(), 1);
        let again = Message::decode(again.as_bytes());
        // A reply may hold any number, which need not survive to its last bit.
        assert!(matches!(message, Message::Reply { .. }) || again == Ok(Some(message)));
    }
});
