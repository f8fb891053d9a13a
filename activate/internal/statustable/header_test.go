package main

import (
	"strings"
	"testing"
)

func TestHeaderBecomesRows(t *testing.T) {
	const header = `
typedef enum { OTHER_X_OK = 0, OTHER_BAD } other;
/* Returns { X_OK } or, on failure, another. */
typedef enum {
    // the first
    X_OK = 0,
    X_COUNTED, /**< one, more */
#if NEW
    X_HEX = 0x10,
#endif
    X_OLD X_DEPRECATED =
        X_COUNTED,
    X_AFTER_ALIAS,
} x;`
	statuses, err := enumeration(header, "X_OK")
	if err != nil {
		t.Fatal(err)
	}
	messages := messagesInBindings(`texts = { X_HEX:   "Too  many", NOT_X_COUNTED: "No" }`, statuses)
	messages[2], messages[noStatus] = "unrecognized", "unrecognized"
	const want = "x\t1\tX_COUNTED\t-\tx 1.0\n" + "x\t16\tX_HEX\tToo many\tx 1.0\n" +
		"x\t1\tX_OLD\t-\tx 1.0\n" + "x\t2\tX_AFTER_ALIAS\t-\tx 1.0\n"
	if got := encode("x", statuses, messages, "x 1.0"); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestHeaderThatCannotBeRead(t *testing.T) {
	for header, want := range map[string]string{
		"enum { Y_OK };":                 "no enumeration starts with X_OK",
		"enum { X_OK, X_BIT = 1 << 2 };": "the value of X_BIT",
	} {
		if _, err := enumeration(header, "X_OK"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", header, err, want)
		}
	}
}
