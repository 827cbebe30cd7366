//! Reading files, in parts that fit in a model's context.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use toolcell_guest::{Failure, Output, Result, tool};

use crate::{at, locate, text};

/// What one call returns at most.
const TEXT_BYTES: usize = 200_000;
const IMAGE_BYTES: u64 = 3 << 20;

fn image_type(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}

struct Part {
    first_line: usize,
    lines: usize,
    encoding: &'static Encoding,
}

impl Part {
    /// Its text, of about `room` bytes at most, and a note if the file goes on.
    fn of(&self, file: fs::File, room: usize) -> Result<(String, Option<String>)> {
        let mut file = BufReader::new(file);
        let encoding = Encoding::for_bom(file.fill_buf()?).map_or(self.encoding, |(marked, _)| marked);
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding((encoding != UTF_8).then_some(encoding)).utf8_passthru(true).strip_bom(true);
        let mut file = BufReader::with_capacity(1 << 16, decoding.build(file));
        if file.fill_buf()?.contains(&0) {
            return Err(text::binary());
        }
        for _ in 1..self.first_line {
            if file.skip_until(b'\n')? == 0 {
                return Err(Failure::new("past_the_end", "the file has fewer lines than that"));
            }
        }
        let end = self.first_line.saturating_add(self.lines);
        let mut next = self.first_line;
        let mut bytes = Vec::new();
        while next < end && bytes.len() < room && (&mut file).take(TEXT_BYTES as u64).read_until(b'\n', &mut bytes)? > 0
        {
            if !bytes.ends_with(b"\n") && file.skip_until(b'\n')? > 0 {
                // The cut may have split a character.
                if let Some(split) = str::from_utf8(&bytes).err().filter(|error| error.error_len().is_none()) {
                    bytes.truncate(split.valid_up_to());
                }
                bytes.extend(" [the rest of this line is left out]\n".bytes());
            }
            next += 1;
        }
        if bytes.contains(&0) {
            return Err(text::binary());
        }
        let text = String::from_utf8(bytes).ok().filter(|text| encoding == UTF_8 || !text.contains('\u{fffd}'));
        let has_more = next < end && !file.fill_buf()?.is_empty();
        let note = has_more.then(|| format!("[There is more: read again from line {next}.]"));
        Ok((text.ok_or_else(|| text::not_in(encoding))?, note))
    }
}

/// What is left of one call's answer.
struct Room {
    text: usize,
    images: u64,
}

enum Contents {
    Text(String, Option<String>),
    Image(&'static str, Vec<u8>),
}

fn contents(path: &Path, part: &Part, room: &mut Room) -> Result<Contents> {
    let file = fs::File::open(path).map_err(at(path))?;
    let found = file.metadata()?;
    let read = match image_type(path) {
        _ if found.is_dir() => Err(Failure::new("is_folder", "this is a folder; list it instead")),
        Some(_) if found.len() > room.images => {
            Err(Failure::new("too_large", "one call returns 3 MiB of images at most"))
        }
        Some(mime_type) => {
            room.images -= found.len();
            Ok(Contents::Image(mime_type, fs::read(path)?))
        }
        None => part.of(file, room.text).map(|(text, note)| {
            room.text = room.text.saturating_sub(text.len());
            Contents::Text(text, note)
        }),
    };
    read.map_err(|failure| failure.context(path.display()))
}

fn add(output: Output, contents: Contents) -> Output {
    match contents {
        Contents::Text(text, note) => note.into_iter().fold(output.text(text), Output::text),
        Contents::Image(mime_type, bytes) => output.image(mime_type, bytes),
    }
}

/// Reads a text file or an image, or several. A long text ends with a note on where to go on.
#[tool(query)]
pub fn read(
    path: Option<String>,
    /// Several files, in place of `path`. One that fails does not stop the others.
    #[schemars(length(max = 100))]
    paths: Option<Vec<String>>,
    /// The first line to read, counted from 1.
    line: Option<usize>,
    /// How many lines to read.
    limit: Option<usize>,
    /// For a file that is not UTF-8 and has no byte order mark, like `windows-1252`.
    encoding: Option<String>,
) -> Result<Output> {
    let encoding = text::named(encoding.as_deref())?;
    let part = Part { first_line: line.unwrap_or(1).max(1), lines: limit.unwrap_or(usize::MAX), encoding };
    let mut room = Room { text: TEXT_BYTES, images: IMAGE_BYTES };
    let paths: Vec<String> = match (path, paths.filter(|paths| !paths.is_empty())) {
        (Some(path), None) => return Ok(add(Output::new(), contents(&locate(&path), &part, &mut room)?)),
        (None, None) => return Err(Failure::new("no_path", "give `path` or `paths`")),
        (path, Some(paths)) => path.into_iter().chain(paths).collect(),
    };
    Ok(paths.iter().map(|path| locate(path)).fold(Output::new(), |output, path| {
        match contents(&path, &part, &mut room) {
            Ok(contents) => add(output.text(format!("[{}]", path.display())), contents),
            Err(failure) => output.text(format!("[Not read: {}]", failure.message())),
        }
    }))
}
