//! Labels in a CSV file: one row per file of a directory or an archive, or per image of an array.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use tfcl_core::{Error, Result};

use super::Labels;
use crate::limits;
use crate::names::{join_names, normalize_name};
use crate::part::Hints;

/// The headers that select the label column among several, in lower case.
const LABEL_HEADERS: [&str; 3] = ["label", "class", "category"];
/// How many rows are examined to choose the delimiter.
const DELIMITER_SAMPLE_ROWS: usize = 100;

/// The non-empty rows of a CSV file.
struct Table<'a> {
    path: &'a Path,
    rows: Vec<StringRecord>,
    column_count: usize,
}

impl<'a> Table<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let file = File::open(path).map_err(Error::io(path))?;
        if file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io(path))? as u64
            > limits::FILE_BYTES
        {
            return Err(Error::file(path, format!("is past the limit of {} bytes for a table", limits::FILE_BYTES)));
        }
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::file(path, "is not UTF-8 text; save it as \"CSV UTF-8\""))?;
        let parse_rows = |delimiter| {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
            let rows = builder.from_reader(text.as_bytes()).into_records();
            rows.filter(|row| !row.as_ref().is_ok_and(|row| row.iter().all(str::is_empty)))
        };
        let count_split_rows = |&delimiter: &u8| {
            parse_rows(delimiter).take(DELIMITER_SAMPLE_ROWS).flatten().filter(|row| row.len() > 1).count()
        };
        // Of equal counts the last wins, as a comma is likelier than the others to occur within a field.
        let delimiter = (*b",;\t").into_iter().max_by_key(count_split_rows).unwrap_or(b',');
        let rows: Vec<_> = parse_rows(delimiter).collect::<Result<_, _>>().map_err(|why| Error::file(path, why))?;
        Ok(Self { path, column_count: rows.iter().map(StringRecord::len).max().unwrap_or(0), rows })
    }

    /// Returns the label column: the `stated` one, the only one besides `file_column`, or the one with a usual header.
    fn find_label_column(
        &self,
        headers: &[StringRecord],
        file_column: Option<usize>,
        stated: Option<&str>,
    ) -> Result<usize> {
        let mut columns: Vec<_> = (0..self.column_count).filter(|&column| Some(column) != file_column).collect();
        let select_by_header = |names: &[&str]| -> Vec<usize> {
            let is_named =
                |row: &StringRecord, column| names.iter().any(|name| name.eq_ignore_ascii_case(get_field(row, column)));
            columns.iter().copied().filter(|&column| headers.iter().any(|row| is_named(row, column))).collect()
        };
        let named = stated.map_or_else(|| select_by_header(&LABEL_HEADERS), |name| select_by_header(&[name]));
        if stated.is_some() || !named.is_empty() {
            columns = named;
        } else {
            // pandas writes its index as a first column without a header.
            let is_index = |column| column == 0 && headers.first().is_some_and(|row| get_field(row, 0).is_empty());
            let has_values = |column| self.rows.iter().any(|row| !get_field(row, column).is_empty());
            columns.retain(|&column| has_values(column) && !is_index(column));
        }
        let problem = match (&columns[..], stated) {
            (&[only], _) => return Ok(only),
            (_, Some(name)) => format!("has {} columns with the header `{name}`, which `label_column` names", columns.len()),
            ([], None) => "has no column of labels".to_owned(),
            _ => "more than one column may hold the labels. State `label_column`, the header of one, in the stream description".to_owned(),
        };
        Err(Error::file(self.path, format!("{problem}. {}", self.describe_first_row())))
    }

    fn describe_first_row(&self) -> String {
        self.rows.first().map_or("It is empty".into(), |row| format!("Its first row is: {}", join_names(row, 12)))
    }
}

fn get_field(row: &StringRecord, column: usize) -> &str {
    row.get(column).unwrap_or_default()
}

fn get_class_name(row: &StringRecord, column: usize) -> Option<String> {
    Some(normalize_name(get_field(row, column))).filter(|name| !name.is_empty())
}

/// Reads the labels of an array's `image_count` images: one row each, in order, after an optional header.
pub(crate) fn read_row_labels(path: &Path, image_count: usize, hints: &Hints) -> Result<Labels> {
    let table = Table::read(path)?;
    let row_count = table.rows.len();
    let has_usual_header = table.rows.first().is_some_and(|row| {
        row.iter().any(|field| LABEL_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(field)))
    });
    let header_count = usize::from(has_usual_header || row_count > image_count);
    if row_count != header_count + image_count {
        let problem = format!("has {row_count} rows, not an optional header and one for each of {image_count} images");
        return Err(Error::file(path, problem));
    }
    let (headers, rows) = table.rows.split_at(header_count);
    let column = table.find_label_column(headers, None, hints.label_column.as_deref())?;
    Ok(Labels::from_names(rows.iter().map(|row| get_class_name(row, column))).sort_classes())
}

/// Finds a file by how a table may name it.
struct FileIndex {
    /// Each trailing part of each relative path, with and without its extension. `None` marks one that files share.
    files_by_key: HashMap<String, Option<usize>>,
    /// The source's own name between slashes.
    root_component: String,
}

impl FileIndex {
    fn new(root: &Path, files: &[&Path]) -> Self {
        let normalize_path = |path: &Path| normalize_name(path.as_os_str().as_encoded_bytes()).replace('\\', "/");
        let mut files_by_key = HashMap::new();
        for (index, file) in files.iter().enumerate() {
            for path in [normalize_path(file), normalize_path(&file.with_extension(""))] {
                for start in path.match_indices('/').map(|(offset, _)| offset + 1).chain([0]) {
                    files_by_key.entry(path[start..].to_owned()).and_modify(|file| *file = None).or_insert(Some(index));
                }
            }
        }
        files_by_key.extend(files.iter().enumerate().map(|(index, file)| (normalize_path(file), Some(index))));
        let root_component = format!("/{}/", normalize_path(Path::new(root.file_name().unwrap_or_default())));
        Self { files_by_key, root_component }
    }

    fn find_file(&self, field: &str) -> Option<usize> {
        let path = format!("/{}", normalize_name(field).replace('\\', "/").trim_start_matches("./"));
        let under_root = path.match_indices(&self.root_component).map(|(offset, root)| &path[offset + root.len()..]);
        std::iter::once(&path[1..]).chain(under_root).find_map(|key| *self.files_by_key.get(key)?)
    }
}

/// Reads the label of each of `files`, which are relative to `root`. A file without a row has no class.
pub(crate) fn read_file_labels(path: &Path, root: &Path, files: &[&Path], hints: &Hints) -> Result<Labels> {
    let (table, index) = (Table::read(path)?, FileIndex::new(root, files));
    // Numeric labels or row numbers can equal the stems of files, so the column that names the most files wins.
    let mut matches = vec![Vec::new(); table.column_count];
    for row in &table.rows {
        row.iter()
            .zip(&mut matches)
            .for_each(|(field, found)| found.extend(index.find_file(field).map(|file| (file, field))));
    }
    let score_column = |(column, mut found): (usize, Vec<(usize, &str)>)| {
        found.sort_unstable();
        found.dedup_by_key(|&mut (file, _)| file);
        let non_numeric_count = found.iter().filter(|(_, field)| field.parse::<u64>().is_err()).count();
        let has_header = !get_field(&table.rows[0], column).is_empty();
        (!found.is_empty()).then_some((non_numeric_count, found.len(), has_header, Reverse(column)))
    };
    let Some((.., Reverse(file_column))) = matches.into_iter().enumerate().filter_map(score_column).max() else {
        let (example, first_row) = (files[0].display(), table.describe_first_row());
        return Err(Error::file(
            path,
            format!("no column names the files of {}, such as `{example}`. {first_row}", root.display()),
        ));
    };
    let find_file = |row| index.find_file(get_field(row, file_column));
    let header_count = table.rows.iter().take_while(|row| find_file(row).is_none()).count();
    let label_column =
        table.find_label_column(&table.rows[..header_count], Some(file_column), hints.label_column.as_deref())?;
    let mut names = vec![None::<String>; files.len()];
    for row in &table.rows {
        if let Some((file, name)) = find_file(row).zip(get_class_name(row, label_column))
            && let Some(earlier) = names[file].replace(name.clone()).filter(|earlier| *earlier != name)
        {
            let file = files[file].display();
            return Err(Error::file(path, format!("gives `{file}` two labels, `{earlier}` and `{name}`")));
        }
    }
    Ok(Labels::from_names(names).sort_classes())
}
