package tomltree

import (
	"strings"
	"testing"
)

const sample = `name = "a\tb"
[tool.uv]
sources.torch = { index = "cu124" }
[tool]
list = [
  "one",
  2,
]
[[package]]
wheels = ["x"]
[[package]]
[package.source]
`

func TestPositions(t *testing.T) {
	tree, err := Parse([]byte(sample), nil)
	if err != nil || tree.Duplicate != nil {
		t.Fatal(err, tree.Duplicate)
	}
	tool, packages := tree.Root.Child("tool"), tree.Root.Child("package").Children
	sources := tool.Child("uv").Child("sources")
	for _, c := range []struct {
		node             *Node
		kind             Kind
		line, headerLine int
		text, written    string
	}{
		{tree.Root.Child("name"), String, 1, 0, "a\tb", `name = "a\tb"`},
		{tool, Table, 2, 4, "", "tool"},
		{sources, Table, 3, 0, "", ""},
		{sources.Child("torch"), Table, 3, 0, "", `sources.torch = { index = "cu124" }`},
		{sources.Child("torch").Child("index"), String, 3, 0, "cu124", `index = "cu124"`},
		{tool.Child("list").Children[1], Integer, 7, 0, "2", ""},
		{packages[1], Table, 11, 11, "", "package"},
		{packages[1].Child("source"), Table, 12, 12, "", "package.source"},
	} {
		n := c.node
		if n.Kind != c.kind || n.Text != c.text {
			t.Errorf("%s is the %v %q, want the %v %q", n.Key, n.Kind, n.Text, c.kind, c.text)
		}
		if n.Line != c.line || n.HeaderLine != c.headerLine || sample[n.Start:n.End] != c.written {
			t.Errorf("%s is %q on lines %d and %d, want %+v", n.Key, sample[n.Start:n.End], n.Line, n.HeaderLine, c)
		}
	}
	if index := sources.Child("torch").Child("index"); !index.Inline || sample[index.ValueStart:index.End] != `"cu124"` {
		t.Errorf("index is %+v", index)
	}
}

func TestSkip(t *testing.T) {
	tree, _ := Parse([]byte(sample), func(table *Node, key string) bool { return table.Key == "package" && key == "wheels" })
	if wheels := tree.Root.Child("package").Children[0].Child("wheels"); wheels.Kind != Array || wheels.Children != nil {
		t.Errorf("wheels is %+v, want an empty array", wheels)
	}
}

func TestDuplicates(t *testing.T) {
	for _, text := range []string{
		"a = 1\na = 2",
		"[a]\n[a]",
		"[a]\n[[a]]",
		"a = [1]\n[[a]]",
		"a = [{}]\n[a.b]",
		"a = 1\na.b = 2",
		"a.b = 1\na = {}",
	} {
		tree, err := Parse([]byte(text), nil)
		if err != nil || tree.Duplicate == nil || *tree.Duplicate != (Duplicate{"a", 2}) {
			t.Errorf("%q: %v, duplicate %v", text, err, tree.Duplicate)
		}
	}
}

func TestSyntaxError(t *testing.T) {
	tree, err := Parse([]byte("a = 1\n\nb = \n"), nil)
	if err == nil || err.Line != 3 || tree.Root.Child("a") == nil {
		t.Errorf("got %+v and %+v, want an error on line 3 and the key before it", err, tree.Root)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		tree, _ := Parse([]byte(text), nil)
		var check func(*Node)
		check = func(parent *Node) {
			for _, n := range parent.Children {
				isOnlyDefinition := n.End > 0 && tree.Duplicate == nil
				if line := 1 + strings.Count(text[:n.Start], "\n"); isOnlyDefinition && n.HasHeader() && n.HeaderLine != line {
					t.Errorf("%s has its header on line %d, not %d", n.Key, line, n.HeaderLine)
				}
				check(n)
			}
		}
		check(tree.Root)
	})
}
