//! What the name of a column, or a sample of its values, says that it holds.

use std::net::IpAddr;

use dbsubset_model::MaskKind;
use itertools::Itertools;

use crate::shape::moment::Moment;

/// Kinds by the words that a name ends in, the more telling first.
const BY_NAME: [(&[&str], MaskKind); 15] = [
    (
        &[
            "password",
            "passwd",
            "pwd",
            "secret",
            "token",
            "salt",
            "apikey",
            "privatekey",
            "secretkey",
            "accesskey",
            "sessionkey",
            "sessiondata",
            "otp",
            "pin",
        ],
        MaskKind::Hash,
    ),
    (&["email", "emails", "emailaddress", "mail"], MaskKind::Email),
    (&["ip", "ipaddress", "ipaddr", "remoteaddr"], MaskKind::Ip),
    (&["phone", "phones", "phonenumber", "telephone", "tel", "mobile", "fax", "cell", "msisdn"], MaskKind::Phone),
    (&["firstname", "givenname", "forename", "middlename", "nickname"], MaskKind::FirstName),
    (&["lastname", "surname", "familyname", "maidenname"], MaskKind::LastName),
    (
        &[
            "fullname",
            "contactname",
            "displayname",
            "customername",
            "shipname",
            "billingname",
            "shippingname",
            "recipient",
            "cardholder",
        ],
        MaskKind::FullName,
    ),
    (&["address", "addresses", "addr", "street", "addressline"], MaskKind::Street),
    (&["city", "town"], MaskKind::City),
    (&["postcode", "postalcode", "zip", "zipcode"], MaskKind::Postcode),
    (&["company", "companyname", "employer"], MaskKind::Company),
    (&["birthdate", "birthday", "dateofbirth", "dob", "born", "bornon"], MaskKind::DateShift(180)),
    (&["salary", "income", "wage", "latitude", "longitude"], MaskKind::Noise(10)),
    (
        &[
            "ssn",
            "iban",
            "passport",
            "passportnumber",
            "taxid",
            "nationalid",
            "cardnumber",
            "creditcard",
            "accountnumber",
            "licensenumber",
            "username",
            "login",
        ],
        MaskKind::Shape,
    ),
    (&["note", "notes", "comment", "comments", "bio", "message", "photo", "picture", "avatar"], MaskKind::Text),
];
/// Tables in which a plain `name` is a person's.
const PEOPLE: [&str; 12] = [
    "user", "customer", "person", "people", "employee", "staff", "contact", "member", "patient", "client", "student",
    "author",
];
/// Words at the end of a name that leave it the same thing, as in `token_digest`.
const FORMS: [&str; 8] = ["hash", "hashed", "digest", "encrypted", "enc", "no", "num", "number"];
/// Words that start the name of a switch, as in `show_email`.
const SWITCHES: [&str; 7] = ["is", "has", "show", "hide", "allow", "can", "should"];

fn listed(words: &[&str]) -> Option<MaskKind> {
    let endings = (0..words.len()).map(|start| words[start..].concat()).collect_vec();
    let found = BY_NAME.into_iter().find(|(names, _)| endings.iter().any(|it| names.contains(&it.as_str())));
    found.map(|(_, kind)| kind).or_else(|| listed(words.split_last().filter(|(last, _)| FORMS.contains(last))?.1))
}

fn is_date(text: &str) -> bool {
    Moment::parse(text).is_some()
}

/// The kind that a name calls for, unless the values belie it, as those of `last_login` do.
pub(super) fn by_name(table: &str, name: &str, texts: &[String]) -> Option<MaskKind> {
    let (snake, table) = (cruet::to_snake_case(name), table.to_lowercase());
    let (table, words) = (table.trim_end_matches('s'), snake.split(|c: char| !c.is_alphabetic()));
    let words = words.filter(|word| !word.is_empty()).collect_vec();
    let all = |test: fn(&str) -> bool| !texts.is_empty() && texts.iter().all(|text| test(text));
    let is_truth = |text: &str| matches!(text, "0" | "1" | "true" | "false");
    if words.first().is_some_and(|word| SWITCHES.contains(word)) && texts.iter().all(|text| is_truth(text)) {
        return None;
    }
    let is_secret = words == ["key"] && ["token", "key"].iter().any(|it| table.ends_with(it));
    let is_person = words.last() == Some(&"name")
        && words.iter().rev().skip(1).all(|it| it.len() == 1)
        && PEOPLE.iter().any(|it| table.ends_with(it));
    match listed(&words).or(is_person.then_some(MaskKind::FullName)).or(is_secret.then_some(MaskKind::Hash))? {
        MaskKind::DateShift(_) if !texts.iter().all(|text| is_date(text)) => Some(MaskKind::Shape),
        kind @ MaskKind::DateShift(_) => Some(kind),
        MaskKind::Noise(_) if texts.iter().any(|text| text.parse::<f64>().is_err()) => Some(MaskKind::Shape),
        kind @ (MaskKind::Noise(_) | MaskKind::Hash | MaskKind::Shape) => (!all(is_date)).then_some(kind),
        kind => (!all(is_date) && !all(is_truth)).then_some(kind),
    }
}

fn by_value(text: &str) -> Option<MaskKind> {
    let (text, digits) =
        (text.trim(), text.bytes().filter(u8::is_ascii_digit).map(|it| u32::from(it - b'0')).collect_vec());
    let is_email = |word: &str| {
        word.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.trim_matches('.').contains('.'))
    };
    let is_made_of = |others: &str| text.chars().all(|c| c.is_ascii_digit() || others.contains(c));
    let luhn: u32 =
        digits.iter().rev().zip([1, 2].into_iter().cycle()).map(|(it, by)| it * by / 10 + it * by % 10).sum();
    Some(match () {
        () if is_email(text) && !text.contains([' ', '/']) => MaskKind::Email,
        () if text.split_whitespace().any(is_email) => MaskKind::Text,
        () if text.split('/').next().is_some_and(|it| it.parse::<IpAddr>().is_ok()) => MaskKind::Ip,
        () if text.starts_with(['+', '(']) && is_made_of("+()-. ") && (8..=15).contains(&digits.len()) => {
            MaskKind::Phone
        }
        () if is_made_of("- ") && (13..=19).contains(&digits.len()) && luhn.is_multiple_of(10) => MaskKind::Shape,
        () if ["$2a$", "$2b$", "$2y$", "$argon2", "pbkdf2", "eyJ", "sk_live", "AKIA", "-----BEGIN"]
            .iter()
            .any(|it| text.starts_with(it)) =>
        {
            MaskKind::Hash
        }
        () => return None,
    })
}

/// The kind that at least a third of the texts look like. One address is enough.
pub(super) fn by_values(texts: &[String]) -> Option<MaskKind> {
    let counts = texts.iter().filter_map(|text| by_value(text)).counts();
    let has_email = counts.contains_key(&MaskKind::Email) || counts.contains_key(&MaskKind::Text);
    let most = counts.into_iter().max_by_key(|(kind, count)| (*count, kind.to_string()));
    most.filter(|(_, count)| count * 3 >= texts.len()).map(|(kind, _)| kind).or(has_email.then_some(MaskKind::Text))
}
