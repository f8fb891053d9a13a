package environ

import (
	"net/url"
	"strings"
)

// The record is steps joined by ";". A step is NAME,OP,VALUE and, if the variable was
// set, ",BEFORE". Values are percent-encoded, so any bytes survive any shell.
const recordName = "GPUENV_UNDO"

func encode(record []step) string {
	var steps []string
	for _, done := range record {
		text := done.Name + "," + string(done.Op) + "," + url.QueryEscape(done.Value)
		if done.before.isSet {
			text += "," + url.QueryEscape(done.before.text)
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, ";")
}

// decode skips what it cannot read. Names are checked because shells get them unquoted.
func decode(text string) []step {
	var record []step
	for item := range strings.SplitSeq(text, ";") {
		fields := strings.Split(item, ",")
		if len(fields) < 3 || !isName(fields[0]) {
			continue
		}
		done := step{Change: Change{Name: fields[0], Op: Op(fields[1])}}
		var badValue, badBefore error
		done.Value, badValue = url.QueryUnescape(fields[2])
		if done.before.isSet = len(fields) > 3; done.before.isSet {
			done.before.text, badBefore = url.QueryUnescape(fields[3])
		}
		if badValue == nil && badBefore == nil {
			record = append(record, done)
		}
	}
	return record
}

func isName(text string) bool {
	return text != "" && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789") == ""
}
