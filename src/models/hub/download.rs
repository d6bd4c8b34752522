//! Fetches files into the cache. A blob gets its name only once its checksum is right.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use ring::digest;

use super::client::{Transient, header};
use super::{Client, RemoteFile, RepoCache, Revision};
use crate::models::{Stage, disk};

/// Makes these files of a revision appear in its snapshot folder.
pub fn download(
    client: &Client,
    cache: &RepoCache,
    revision: &Revision,
    names: &[String],
) -> Result<()> {
    let snapshot = cache.snapshot(&revision.commit);
    let mut wanted = Vec::new();
    for name in names {
        let missing =
            || format!("{} lacks its file {name}; choose another repository", client.subject);
        let file = revision.files.get(name).with_context(missing)?;
        if !has_size(&snapshot.join(name), file.size) {
            wanted.push((name, file));
        }
    }
    let to_fetch = wanted.iter().filter(|(_, file)| !has_size(&cache.blob(&file.id), file.size));
    let left =
        to_fetch.map(|(_, file)| file.size.saturating_sub(disk::size(&cache.partial(&file.id))));
    disk::require_space(&snapshot, left.fold(0, u64::saturating_add), "HF_HUB_CACHE")?;

    for (name, file) in wanted {
        let _held = disk::lock(&cache.lock(&file.id), name, client.watch)?;
        let (blob, partial) = (cache.blob(&file.id), cache.partial(&file.id));
        // Another process may have fetched it meanwhile, on a disk without links.
        if has_size(&snapshot.join(name), file.size) {
            continue;
        }
        if !has_size(&blob, file.size) {
            cache.claim(&file.id)?;
            let path = format!("{}/resolve/{}/{name}", client.subject, revision.commit);
            Transfer::open(client, name, file, &partial)?.complete(&path)?;
            fs::rename(&partial, &blob).with_context(|| cannot_write(&blob))?;
            cache.claim(&file.id)?;
        }
        cache.link(&revision.commit, name, &file.id)?;
    }
    Ok(())
}

fn has_size(path: &Path, size: u64) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() == size)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; make room, or set HF_HUB_CACHE to another folder", path.display())
}

/// A partial file, with the checksum of what it holds so far.
struct Transfer<'a> {
    client: &'a Client<'a>,
    name: &'a str,
    remote: &'a RemoteFile,
    path: &'a Path,
    file: File,
    digest: digest::Context,
    done: u64,
}

impl<'a> Transfer<'a> {
    fn open(
        client: &'a Client,
        name: &'a str,
        remote: &'a RemoteFile,
        path: &'a Path,
    ) -> Result<Self> {
        disk::make_parent(path)?;
        // Windows cannot shorten a file that is open for appending.
        let file = File::options().create(true).truncate(false).read(true).write(true).open(path);
        let file = file.with_context(|| cannot_write(path))?;
        let mut transfer =
            Self { client, name, remote, path, file, digest: new_digest(remote), done: 0 };
        let left_over = disk::size(path);
        if left_over > 0 {
            let mut meter = client.watch.meter(Stage::Verifying, name, 0, left_over);
            let mut buffer = vec![0; 1 << 20];
            while let len @ 1.. = transfer.file.read(&mut buffer)? {
                transfer.digest.update(&buffer[..len]);
                transfer.done += len as u64;
                meter.advance(len)?;
            }
        }
        Ok(transfer)
    }

    fn complete(mut self, url_path: &str) -> Result<()> {
        let (client, name, path) = (self.client, self.name, self.path);
        // What an earlier run left may be the damaged part, so that case gets a second go.
        for _ in 0..=u8::from(self.done > 0) {
            client.retrying(name, || disk::size(path), || self.fetch_rest(url_path))?;
            let digest = self.digest.clone().finish();
            let hex: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            if hex == self.remote.id {
                return self.file.sync_all().with_context(|| cannot_write(path));
            }
            self.restart()?;
        }
        disk::remove(path)?;
        bail!("{name} arrived with the wrong checksum and was discarded; try again")
    }

    fn restart(&mut self) -> Result<()> {
        (self.digest, self.done) = (new_digest(self.remote), 0);
        self.file
            .set_len(0)
            .and_then(|()| self.file.rewind())
            .with_context(|| cannot_write(self.path))
    }

    fn fetch_rest(&mut self, url_path: &str) -> Result<()> {
        let (client, name, size) = (self.client, self.name, self.remote.size);
        if self.done >= size {
            return Ok(());
        }
        let response = client.get(client.url(url_path), self.done)?;
        let expected = format!("bytes {}-", self.done);
        if response.status() != StatusCode::PARTIAL_CONTENT {
            self.restart()?;
        } else if !header(&response, "content-range")
            .is_some_and(|range| range.starts_with(&expected))
        {
            self.restart()?;
            return Err(Transient::because("the server sent the wrong part of the file"));
        }
        let mut meter = client.watch.meter(Stage::Downloading, name, self.done, size);
        client.read(response, |piece| {
            let fits = piece.len() as u64 <= size - self.done;
            ensure!(
                fits,
                "the server sent more of {name} than the hub lists; check HF_ENDPOINT and any proxy"
            );
            self.file.write_all(piece).with_context(|| cannot_write(self.path))?;
            self.digest.update(piece);
            self.done += piece.len() as u64;
            Ok(meter.advance(piece.len())?)
        })?;
        if self.done < size {
            return Err(Transient::because("the connection closed early"));
        }
        Ok(())
    }
}

fn new_digest(remote: &RemoteFile) -> digest::Context {
    if remote.id.len() == 2 * digest::SHA256_OUTPUT_LEN {
        return digest::Context::new(&digest::SHA256);
    }
    let mut git = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
    git.update(format!("blob {}\0", remote.size).as_bytes());
    git
}
