#!/bin/sh
# Has LibreOffice save the sources in this folder (*.fod? and form.htm) in the formats that the tests read.
set -eu
cd "$(dirname "$0")"
profile=$(mktemp -d)
save() { soffice "-env:UserInstallation=file://$profile" --headless --convert-to "$@"; }

for format in odt docx rtf html epub; do save "$format" contract.fodt; done
save 'pdf:writer_pdf_Export:{"ExportNotes":{"type":"boolean","value":"true"}}' contract.fodt
save odt:writer8 --infilter="HTML (StarWriter)" form.htm
save 'pdf:writer_pdf_Export:{"ExportFormFields":{"type":"boolean","value":"true"}}' form.odt
for format in ods xlsx xls; do save "$format" partners.fods; done
for format in odp pptx; do save "$format" roadmap.fodp; done
rm -rf "$profile" contract_html_*
