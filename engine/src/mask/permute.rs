//! Keyed one-to-one mappings that keep the shape of a value.

use std::borrow::Cow;

const ROUNDS: u8 = 4;

/// A Feistel network over digits that each have their own radix, given as `(digit, radix)`.
fn shuffle(key: &[u8; 32], digits: &mut [(u8, u8)]) {
    let mut input = Vec::with_capacity(2 * digits.len() + 1);
    for round in 0..ROUNDS {
        input.clear();
        input.push(round);
        input.extend(digits.iter().map(|it| it.1));
        let (left, right) = digits.split_at_mut(digits.len() / 2);
        let (changed, kept) = if round % 2 == 0 { (right, left) } else { (left, right) };
        input.extend(kept.iter().map(|it| it.0));
        let mut noise = blake3::keyed_hash(key, &input);
        for (at, digits) in changed.chunks_mut(blake3::OUT_LEN).enumerate() {
            if at > 0 {
                noise = blake3::keyed_hash(key, noise.as_bytes());
            }
            digits
                .iter_mut()
                .zip(noise.as_bytes())
                .for_each(|((digit, radix), byte)| *digit = (*digit + byte % *radix) % *radix);
        }
    }
}

/// The characters that may stand for one: those of its kind and case in its block of 128, so of the same script.
fn class(c: char) -> Cow<'static, [u8]> {
    static ASCII: [u8; 128] = {
        let (mut all, mut at) = ([0; 128], 0_u8);
        while at < 128 {
            all[at as usize] = at;
            at += 1;
        }
        all
    };
    let kind = |c: char| (c.is_numeric(), c.is_alphabetic(), c.is_uppercase(), c.is_lowercase());
    match c {
        '0'..='9' => ASCII[48..58].into(),
        'A'..='Z' => ASCII[65..91].into(),
        'a'..='z' => ASCII[97..123].into(),
        _ => ASCII.into_iter().filter(|&low| in_block(c, low).is_some_and(|other| kind(other) == kind(c))).collect(),
    }
}

fn in_block(c: char, low: u8) -> Option<char> {
    char::from_u32(u32::from(c) & !0x7f | u32::from(low))
}

/// Digits for digits and letters for letters, in their case and script.
fn characters(key: &[u8; 32], text: &str) -> String {
    let digit = |c: char| {
        let (class, low) = (class(c), u32::from(c).to_le_bytes()[0] & 0x7f);
        [class.partition_point(|other| *other < low), class.len()].map(|it| it.to_le_bytes()[0]).into()
    };
    let mut digits: Vec<(u8, u8)> = text.chars().filter(|c| c.is_alphanumeric()).map(digit).collect();
    shuffle(key, &mut digits);
    let mut digits = digits.into_iter();
    let replace = |c: char| {
        c.is_alphanumeric().then(|| in_block(c, class(c)[usize::from(digits.next()?.0)])).flatten().unwrap_or(c)
    };
    text.chars().map(replace).collect()
}

/// Other characters of the same kinds. A whole number becomes what it would as an [`integer`], and nothing else does.
pub(super) fn text(key: &[u8; 32], text: &str) -> String {
    let number = |text: &str| text.parse::<i64>().ok().filter(|number| *number >= 0 && number.to_string() == text);
    if let Some(number) = number(text) {
        return integer(key, number).to_string();
    }
    let mut other = characters(key, text);
    while number(&other).is_some() {
        other = characters(key, &other);
    }
    other
}

/// As [`text`], but the zeros in front stay, and no other digit there becomes one. That is how a number is dialled.
pub(super) fn phone(key: &[u8; 32], number: &str) -> String {
    let rest = number.trim_start_matches(|c: char| c == '0' || !c.is_alphanumeric());
    let mut other = text(key, rest);
    while other.starts_with('0') {
        other = text(key, &other);
    }
    other.insert_str(0, &number[..number.len() - rest.len()]);
    other
}

/// A number of the same length and sign, which needs no wider a type.
pub(super) fn integer(key: &[u8; 32], number: i64) -> i64 {
    if number < 0 {
        return !integer(key, !number);
    }
    let band = |it: u64| {
        (it.checked_ilog10(), [i16::MAX.into(), i32::MAX.into(), i64::MAX].map(|most: i64| it > most.unsigned_abs()))
    };
    let mut digits: Vec<(u8, u8)> = number.to_string().bytes().map(|byte| (byte - b'0', 10)).collect();
    // The mapping is a permutation, so repeating it comes back into the band, and to a different number for each.
    loop {
        shuffle(key, &mut digits);
        let other = digits.iter().fold(0, |sum, it| sum * 10 + u64::from(it.0));
        if band(other) == band(number.unsigned_abs()) {
            return other.cast_signed();
        }
    }
}

/// Other bytes, as many.
pub(super) fn bytes(key: &[u8; 32], bytes: &[u8]) -> Vec<u8> {
    let mut digits: Vec<(u8, u8)> = bytes.iter().flat_map(|byte| [(byte >> 4, 16), (byte & 15, 16)]).collect();
    shuffle(key, &mut digits);
    digits.chunks(2).map(|pair| pair[0].0 << 4 | pair[1].0).collect()
}
