"""Write the methods text and the formatted tables as one Word file."""

import io
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt, RGBColor
from docx.table import _Row

from clinical_topics.plotting import replace_unprintable
from clinical_topics.report.section import Section
from clinical_topics.report.table_layout import DETAIL_SCALE, Panel, divide_into_panels

_FONT = "Times New Roman"
_TABLE_FONT_POINTS = 9
_LINE_POINTS = 450  # Fits both A4 and US Letter, with margins of one inch.
_RULE = 'w:val="single" w:sz="6" w:space="0" w:color="000000"'
# Journals ask for horizontal rules only: above and below the table, and below its header.
_TABLE_STYLE = f"""<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="JournalTable">
  <w:name w:val="Journal Table"/>
  <w:tblPr>
    <w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>
    <w:tblCellMar><w:left w:w="60" w:type="dxa"/><w:right w:w="60" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:tcPr><w:tcBorders><w:bottom {_RULE}/></w:tcBorders></w:tcPr>
  </w:tblStylePr>
</w:style>"""
_TEXT_STYLE = "TableText"
_NUMBER_STYLE = "TableNumber"
_GROUP_STYLE = "TableGroup"
_DETAIL_STYLE = "TableDetail"
_NOTE_STYLE = "TableNote"


def write_word_file(
    path: Path, title: str, methods: str, sections: Sequence[Section], notice: str = ""
) -> None:
    """Write `methods`, then each formatted table of `sections` under a numbered caption.

    `notice` is the header of every page.
    """
    document = _create_document(replace_unprintable(title), notice)
    document.add_heading("Methods")
    for paragraph in filter(None, methods.split("\n")):
        document.add_paragraph(replace_unprintable(paragraph))
    document.add_heading("Tables").paragraph_format.page_break_before = True
    titled_tables = [
        (name, table.caption or section.title, table)
        for section in sections
        for name, table in section.tables.items()
        if table.formatted is not None
    ]
    titled_tables.sort(key=lambda entry: entry[0] != "table1")  # By convention, the study population.
    for number, (_, table_title, table) in enumerate(titled_tables, start=1):
        panels = divide_into_panels(table, _LINE_POINTS / _TABLE_FONT_POINTS)
        for panel_index, panel in enumerate(panels):
            caption = f"Table {number} (continued)" if panel_index else f"Table {number}. {table_title}"
            document.add_paragraph(replace_unprintable(caption), "Caption")
            _add_panel(document, panel, table.text_column_count)
        document.add_paragraph(replace_unprintable(table.note), _NOTE_STYLE)
    _save_reproducibly(document, path)


def _create_document(title: str, notice: str) -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.author = properties.comments = ""  # The template names its library.
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    page.header.paragraphs[0].text = notice
    _define_styles(document)
    document.add_heading(title)
    return document


def _define_styles(document: Document) -> None:
    styles = document.styles
    styles.element.append(parse_xml(_TABLE_STYLE))
    for name in ("Normal", "Heading 1", "Caption"):
        styles[name].element.get_or_add_rPr()._remove_rFonts()  # A theme font would override the name.
        styles[name].font.name = _FONT
        styles[name].font.color.rgb = RGBColor(0, 0, 0)
    caption = styles["Caption"]
    caption.font.size = Pt(10)
    caption.paragraph_format.keep_with_next = True
    caption.paragraph_format.space_before = Pt(14)
    caption.paragraph_format.space_after = Pt(4)
    for name in (_TEXT_STYLE, _NUMBER_STYLE, _GROUP_STYLE, _NOTE_STYLE):
        style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style = styles["Normal"]
        style.font.size = Pt(_TABLE_FONT_POINTS)
        style.paragraph_format.line_spacing = 1
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(2)
    styles[_NUMBER_STYLE].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    styles[_GROUP_STYLE].font.bold = True
    styles[_GROUP_STYLE].paragraph_format.keep_with_next = True
    detail = styles.add_style(_DETAIL_STYLE, WD_STYLE_TYPE.CHARACTER)
    detail.font.size = Pt(round(_TABLE_FONT_POINTS * DETAIL_SCALE))


def _add_panel(document: Document, panel: Panel, text_column_count: int) -> None:
    table = document.add_table(0, len(panel.widths), "Journal Table")
    table.autofit = False
    for column, width in zip(table.columns, panel.widths, strict=True):
        column.width = Pt(_LINE_POINTS * width / sum(panel.widths))
    styles = [_TEXT_STYLE if index < text_column_count else _NUMBER_STYLE for index in panel.column_indices]
    for row_index, texts in enumerate(panel.rows):
        if heading := panel.group_headings.get(row_index):
            _add_group_heading(table.add_row(), heading)
        row = table.add_row()
        for flag in ("cantSplit",) if row_index else ("cantSplit", "tblHeader"):
            row._tr.get_or_add_trPr().append(parse_xml(f"<w:{flag} {nsdecls('w')}/>"))
        # Styles are set on the XML elements, because python-docx looks a style up again for every cell.
        for cell, text, style in zip(row._tr.tc_lst, texts, styles, strict=True):
            paragraph = cell.p_lst[0]
            paragraph.style = style
            if not row_index:
                paragraph.pPr.keepNext_val = True
            first_line, *other_lines = map(replace_unprintable, text.split("\n"))
            paragraph.add_r().add_t(first_line)
            for line in other_lines:
                run = paragraph.add_r()
                run.style = _DETAIL_STYLE
                run.add_br()
                run.add_t(line)


def _add_group_heading(row: _Row, heading: str) -> None:
    first_cell, *other_cells = row._tr.tc_lst
    first_cell.width = Pt(_LINE_POINTS)
    first_cell.grid_span = 1 + len(other_cells)
    for cell in other_cells:
        row._tr.remove(cell)
    paragraph = first_cell.p_lst[0]
    paragraph.style = _GROUP_STYLE
    paragraph.add_r().add_t(replace_unprintable(heading))


def _save_reproducibly(document: Document, path: Path) -> None:
    """Save `document` without the current time, which python-docx gives each archive member."""
    buffer = io.BytesIO()
    document.save(buffer)
    with ZipFile(buffer) as source, ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name), source.read(name), ZIP_DEFLATED)
