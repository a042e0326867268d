//! Just enough DER to write Fulcio's certificates.

pub(super) const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];
pub(super) const KEY_USAGE: &[u8] = &[0x55, 0x1d, 15];
pub(super) const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 17];
pub(super) const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 19];
pub(super) const EXTENDED_KEY_USAGE: &[u8] = &[0x55, 0x1d, 37];
/// 1.3.6.1.4.1.57264.1.1, which holds plain text.
pub(super) const OIDC_ISSUER: &[u8] = &[0x2b, 6, 1, 4, 1, 0x83, 0xbf, 0x30, 1, 1];
/// 1.3.6.1.4.1.11129.2.4.2
pub(super) const SCT_LIST: &[u8] = &[0x2b, 6, 1, 4, 1, 0xd6, 0x79, 2, 4, 2];
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const EC_PUBLIC_KEY: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1];
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7];
const ECDSA_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2];

pub(super) const BOOLEAN: u8 = 1;
const INTEGER: u8 = 2;
pub(super) const BIT_STRING: u8 = 3;
pub(super) const OCTET_STRING: u8 = 4;
pub(super) const OID: u8 = 6;
const UTF8_STRING: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
pub(super) const EMAIL: u8 = 0x81;
pub(super) const URI: u8 = 0x86;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

pub(super) fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match content.len().to_be_bytes() {
        [.., 0, short @ ..0x80] => vec![short],
        [.., 0, low] => vec![0x81, low],
        [.., high, low] => vec![0x82, high, low],
    };
    [&[tag], &*length, content].concat()
}

pub(super) fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    der(SEQUENCE, &items.concat())
}

pub(super) fn public_key_info(point: &[u8]) -> Vec<u8> {
    sequence(&[sequence(&[der(OID, EC_PUBLIC_KEY), der(OID, P256)]), bits(point)])
}

pub(super) fn name(common_name: &str) -> Vec<u8> {
    sequence(&[der(SET, &sequence(&[der(OID, COMMON_NAME), der(UTF8_STRING, common_name.as_bytes())]))])
}

pub(super) fn extension(id: &[u8], value: &[u8]) -> Vec<u8> {
    sequence(&[der(OID, id), der(OCTET_STRING, value)])
}

pub(super) fn critical_extension(id: &[u8], value: &[u8]) -> Vec<u8> {
    sequence(&[der(OID, id), der(BOOLEAN, &[0xff]), der(OCTET_STRING, value)])
}

/// The part of a certificate that its issuer signs. The times are `YYMMDDhhmmssZ`.
pub(super) fn to_be_signed(
    issuer: &[u8],
    validity: [&str; 2],
    subject: &[u8],
    key: &[u8],
    extensions: &[Vec<u8>],
) -> Vec<u8> {
    sequence(&[
        der(VERSION, &der(INTEGER, &[2])),
        der(INTEGER, &[1]),
        sequence(&[der(OID, ECDSA_SHA256)]),
        issuer.into(),
        sequence(&validity.map(|time| der(UTC_TIME, time.as_bytes()))),
        subject.into(),
        key.into(),
        der(EXTENSIONS, &sequence(extensions)),
    ])
}

pub(super) fn certificate(to_be_signed: &[u8], signature: &[u8]) -> Vec<u8> {
    sequence(&[to_be_signed.into(), sequence(&[der(OID, ECDSA_SHA256)]), bits(signature)])
}

fn bits(bytes: &[u8]) -> Vec<u8> {
    der(BIT_STRING, &[&[0], bytes].concat())
}
