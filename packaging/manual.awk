# Turns the text of --help into a manual page. Variables: page, section, version, and method if the page is a method's.

function escaped(text) {
    sub(/^ +/, "", text)
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

function begin_section(title) {
    if (title != current)
        print ".SH " title
    current = title
}

NR == 1 {
    printf ".TH %s %s \"\" \"%s\"\n.nh\n.ad l\n", toupper(page), section, version
    begin_section("NAME")
    print page " \\- " escaped(substr($0, index($0, ": ") + 2))
    begin_section("SYNOPSIS")
    if (method)
        print escaped("geom " method " [--FIELD VALUE]... [-o FILE]")
    next
}

/^Usage: / || (/^ +geom / && current == "SYNOPSIS" && previous != "") {
    previous = $0
    sub(/^Usage:/, "")
    print escaped($0) "\n.br"
    next
}

{ previous = $0 }

/^$/ {
    is_new_paragraph = 1
    next
}

is_new_paragraph && /^[A-Z][A-Za-z ]*:$/ {
    begin_section(toupper(substr($0, 1, length($0) - 1)))
    next
}

current == "SYNOPSIS" { begin_section("DESCRIPTION") }

# A term, and after two spaces or on the next line, its help.
/^  [^ ]/ {
    entry = substr($0, 3) "  "
    gap = index(entry, "  ")
    print ".TP\n\\fB" escaped(substr(entry, 1, gap - 1)) "\\fR\n" escaped(substr($0, gap + 2))
    is_new_paragraph = 0
    next
}

{
    print (is_new_paragraph ? ".PP\n" : "") escaped($0)
    is_new_paragraph = 0
}

END {
    begin_section("SEE ALSO")
    print "\\fBgeom\\fR(1), \\fBgeom\\-\\fIMETHOD\\fR(1), \\fBgeomd\\fR(8), and the pages in share/doc/geomd."
}
