"""Spreadsheets and CSV files, and the text form that tables in other documents take too.

- `sheets`: reads a workbook or a CSV file, by way of the modules below.
- `sheet_details`: what a sheet shows beyond its values: formats, strokes, comments and text boxes.
- `xlsx_details`: reads those from XLSX.
- `xls_details`: reads those from XLS.
- `ods_details`: reads those from ODS.
- `number_formats`: applies a cell's number format.
- `csv_rows`: finds the separator of a CSV text, and splits the text into rows.
- `find_tables`: finds the tables among a sheet's rows, with their headers and titles.
- `normalise`: gives a column's numbers and dates one spelling.
- `row_text`: writes rows as lines in which each value stands beside its column's name.
"""
