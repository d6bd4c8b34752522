//! An image in a message.

use std::fmt;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::picture;

/// An image file as it was attached. A clone shares the bytes.
#[derive(Clone)]
pub struct Image {
    pub name: String,
    /// Such as `image/png`.
    pub media_type: String,
    digest: String,
    bytes: Arc<[u8]>,
    /// Made once, since a server is sent the image again with every turn.
    converted: Arc<OnceLock<Option<Image>>>,
}

impl Image {
    pub fn new(name: &str, media_type: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let digest = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let (name, media_type) = (name.into(), media_type.into());
        Self { name, media_type, digest, bytes, converted: Arc::default() }
    }

    /// Fails unless the whole file decodes, and takes the media type from the bytes.
    pub fn checked(name: &str, bytes: Vec<u8>) -> Result<Self, picture::PictureError> {
        picture::decode(&bytes)?;
        Ok(Self::new(name, picture::media_type(&bytes).unwrap_or_default(), bytes))
    }

    /// `None` for any other URL: nothing is ever fetched or read.
    pub fn from_data_url(name: &str, url: &str) -> Option<Self> {
        let (media_type, text) = url.strip_prefix("data:")?.split_once(";base64,")?;
        Some(Self::new(name, media_type, BASE64_STANDARD.decode(text).ok()?))
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, BASE64_STANDARD.encode(&self.bytes))
    }

    /// The SHA-256 of the bytes, in hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }

    /// The image as a server gets it; see [`picture::portable`].
    pub fn portable(&self) -> Self {
        let converted = self.converted.get_or_init(|| {
            let bytes = picture::portable(&self.bytes)?;
            Some(Self::new(&self.name, picture::media_type(&bytes)?, bytes))
        });
        converted.as_ref().unwrap_or(self).clone()
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.name, &self.media_type)
            == (&other.digest, &other.name, &other.media_type)
    }
}

impl Eq for Image {}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:?}, {:?}, {})", self.name, self.media_type, self.digest)
    }
}
