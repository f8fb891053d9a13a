package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// Entry is a line to write into [libraries] or [frameworks].
type Entry struct {
	Framework bool
	Name      string
	Versions  []string // several only for a library
	Static    bool
	CUDA      nvidia.Major // if set, the build for this CUDA major is wanted
	WheelOf   nvidia.Major // if set, the version is that of the library's wheel for this CUDA major
	Disabled  bool         // written as false
	Comment   string       // written at the end of the line, if the entry is new
}

func (e Entry) table() string {
	if e.Framework {
		return "frameworks"
	}
	return "libraries"
}

func (e Entry) version() string {
	switch {
	case e.Disabled:
		return "false"
	case len(e.Versions) == 1:
		return strconv.Quote(e.Versions[0])
	}
	return quotedList(e.Versions)
}

func (e Entry) value() string {
	if e.WheelOf != 0 {
		return fmt.Sprintf("{ version = %s, cuda = \"%s\", wheel = true }", e.version(), e.WheelOf)
	}
	if len(e.options()) == 0 {
		return e.version()
	}
	text := "{ version = " + e.version()
	for _, o := range e.options() {
		text += ", " + o.key + " = " + o.value
	}
	return text + " }"
}

type option struct{ key, value string }

// options lists the keys of the entry's table, other than its version.
func (e Entry) options() []option {
	var all []option
	if e.CUDA != 0 {
		all = append(all, option{"cuda", strconv.Quote(e.CUDA.String())})
	}
	if e.Static {
		all = append(all, option{"static", "true"})
	}
	return all
}

func (e Entry) String() string { return e.Name + " = " + e.value() }

func quotedList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Set writes an entry into an environment's table, and leaves every other byte as it was.
func Set(data []byte, env string, e Entry) ([]byte, error) {
	d, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	path := tablePath(env, e.table())
	old := d.find(path, e)
	switch {
	case old == nil:
		return d.insert(path, e.Name, e.value(), e.Comment), nil
	case old.Kind != tomltree.Table:
		return d.splice(valueSpan(old), e.value()), nil
	case e.Disabled || e.WheelOf != 0 || child(old, "wheel") != nil:
		if data, _, err = Remove(data, env, e); err != nil {
			return nil, err
		}
		return Set(data, env, e)
	}
	// The entry is a table: its other keys stay.
	path = append(path, keyOf(old))
	text := d.put(path, "version", e.version())
	for _, o := range e.options() {
		if d, err = parseDocument(text); err != nil {
			return nil, err
		}
		text = d.put(path, o.key, o.value)
	}
	return text, nil
}

// SetTarget writes target's driver and GPUs into an environment's [target]. It skips whichever is empty.
func SetTarget(data []byte, env string, target Target) ([]byte, error) {
	var keys []option
	if !target.Driver.IsZero() {
		keys = append(keys, option{"driver", strconv.Quote(target.Driver.String())})
	}
	if len(target.GPUs) > 0 {
		keys = append(keys, option{"gpus", quotedList(gpuNames(target.GPUs))})
	}
	for _, o := range keys {
		d, err := parseDocument(data)
		if err != nil {
			return nil, err
		}
		data = d.put(tablePath(env, "target"), o.key, o.value)
	}
	return data, nil
}

// StartEnv adds an empty named environment, unless the manifest has it.
func StartEnv(data []byte, env string) ([]byte, error) {
	d, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	envs := child(d.Root, "env")
	switch {
	case env == DefaultEnv || child(envs, env) != nil:
		return data, nil
	case envs != nil && envs.End > 0 && !envs.HasHeader(): // env = { ... } cannot be opened again
		return d.insert([]string{"env"}, env, "{}", ""), nil
	}
	return d.appendTable([]string{"env", env}, ""), nil
}

// Remove deletes an entry from an environment's own table, and reports whether it was there.
func Remove(data []byte, env string, e Entry) ([]byte, bool, error) {
	d, err := parseDocument(data)
	if err != nil {
		return nil, false, err
	}
	old := d.find(tablePath(env, e.table()), e)
	if old == nil {
		return data, false, nil
	}
	spans := d.extent(old)
	slices.SortFunc(spans, func(a, b span) int { return b.start - a.start })
	for _, s := range spans {
		d.text = d.splice(s, "")
	}
	if _, err := parseDocument(d.text); err != nil {
		return nil, false, problem.BadInput("%s: gpuenv cannot remove %s from this form of table",
			position(old), old.Key).
			Hint("delete it by hand, then run `gpuenv lock`")
	}
	return d.text, true, nil
}

func tablePath(env, table string) []string {
	if env == DefaultEnv {
		return []string{table}
	}
	return []string{"env", env, table}
}

func (d document) at(path []string) *node {
	n := d.Root
	for _, key := range path {
		n = child(n, key)
	}
	return n
}

// find looks for the entry under any of its spellings.
func (d document) find(path []string, e Entry) *node {
	if table := d.at(path); table != nil && table.Kind == tomltree.Table {
		for _, n := range table.Children {
			if Canonical(keyOf(n)) == Canonical(e.Name) {
				return n
			}
		}
	}
	return nil
}

// put sets a key of the table at path, whether or not the table has it.
func (d document) put(path []string, key, value string) []byte {
	if old := child(d.at(path), key); old != nil {
		return d.splice(valueSpan(old), value)
	}
	return d.insert(path, key, value, "")
}

// insert adds a key to the table at path, in whichever form the file has that table.
func (d document) insert(path []string, key, value, comment string) []byte {
	if comment != "" {
		comment = "  # " + comment
	}
	// The key goes into the nearest table upwards that the file writes out, as a dotted key if need be.
	depth := len(path)
	for depth > 0 && (d.at(path[:depth]) == nil || d.at(path[:depth]).End == 0) {
		depth--
	}
	owner, table := d.at(path[:depth]), d.at(path)
	pair := d.dottedKey(append(slices.Clone(path), key), depth) + " = " + value
	isInline := depth > 0 && !owner.HasHeader()
	switch {
	case isInline && len(owner.Children) > 0:
		return d.splice(span{lastPairEnd(owner), lastPairEnd(owner)}, ", "+pair)
	case isInline:
		return d.splice(valueSpan(owner), "{ "+pair+" }")
	case table != nil && (table.HasHeader() || lastPairEnd(table) > 0):
		end := d.lineEnd(max(table.End, lastPairEnd(table)))
		return d.splice(span{end, end}, d.breakAt(end)+pair+comment+"\n")
	}
	return d.appendTable(path, quotedKey(key)+" = "+value+comment+"\n")
}

func (d document) appendTable(path []string, lines string) []byte {
	end, gap := len(d.text), "\n"
	if len(bytes.TrimSpace(d.text)) == 0 {
		gap = ""
	}
	return d.splice(span{end, end}, d.breakAt(end)+gap+"["+d.dottedKey(path, 0)+"]\n"+lines)
}

// dottedKey joins path[from:] with dots, in the spelling that the file already has.
func (d document) dottedKey(path []string, from int) string {
	var keys []string
	for i := from; i < len(path); i++ {
		key := path[i]
		if n := d.at(path[:i+1]); n != nil {
			key = n.Key
		}
		keys = append(keys, quotedKey(key))
	}
	return strings.Join(keys, ".")
}

func quotedKey(key string) string {
	if key == "" || strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return strconv.Quote(key)
	}
	return key
}

// lastPairEnd is where a table's last "key = value" ends, or 0.
func lastPairEnd(table *node) int {
	end := 0
	for _, n := range table.Children {
		if n.End == 0 {
			end = max(end, lastPairEnd(n))
		} else if !n.HasHeader() {
			end = max(end, n.End)
		}
	}
	return end
}

// extent lists the bytes that an entry takes: whole lines, or a pair and its comma.
func (d document) extent(n *node) []span {
	if n.Inline {
		if rest := bytes.TrimLeft(d.text[n.End:], " \t"); bytes.HasPrefix(rest, []byte(",")) {
			return []span{{n.Start, len(d.text) - len(bytes.TrimLeft(rest[1:], " \t"))}}
		}
		return []span{{len(bytes.TrimRight(d.text[:n.Start], " \t,")), n.End}}
	}
	var spans []span
	if n.End > 0 {
		spans = append(spans, span{bytes.LastIndexByte(d.text[:n.Start], '\n') + 1, d.lineEnd(n.End)})
	}
	if n.HasHeader() || n.End == 0 {
		for _, c := range n.Children {
			spans = append(spans, d.extent(c)...)
		}
	}
	return spans
}

// lineEnd is the offset after the line that holds offset.
func (d document) lineEnd(offset int) int {
	if i := bytes.IndexByte(d.text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(d.text)
}

// breakAt gives the line break that a file without a final one needs before more is added.
func (d document) breakAt(offset int) string {
	if offset > 0 && d.text[offset-1] != '\n' {
		return "\n"
	}
	return ""
}

// splice returns the manifest's text with a span replaced. The new text gets the file's kind of line ending.
func (d document) splice(s span, text string) []byte {
	if bytes.Contains(d.text, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return slices.Concat(d.text[:s.start], []byte(text), d.text[s.end:])
}
