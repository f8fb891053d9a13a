package doctor

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func parseSources(t *testing.T, pattern string) map[string]*ast.File {
	names, _ := filepath.Glob(pattern)
	files := map[string]*ast.File{}
	for _, name := range filter(names, func(name string) bool { return !strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = file
	}
	if len(files) == 0 {
		t.Fatal("no file is named", pattern)
	}
	return files
}

func TestNoFrameworkIsNamedOutsideTheData(t *testing.T) {
	named := regexp.MustCompile(`(?i)torch|tensorflow|jax|paddle|dali|opencv|cv2|onnx|cupy|tensorrt|vllm|triton|numba|bitsandbytes`)
	for name, file := range parseSources(t, "*.go") {
		ast.Inspect(file, func(node ast.Node) bool {
			if literal, ok := node.(*ast.BasicLit); ok && named.MatchString(literal.Value) {
				t.Errorf("%s has %s", name, literal.Value)
			}
			return true
		})
	}
}

func TestChecksNeitherChangeThePictureNorWord(t *testing.T) {
	wording := regexp.MustCompile(`^(summarise|advise|describe|say|Sprintf|Finding|merge)$`)
	for name, file := range parseSources(t, "check_*.go") {
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok {
				continue
			}
			ast.Inspect(function, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.Ident:
					if strings.HasPrefix(function.Name.Name, "check") && wording.MatchString(node.Name) {
						t.Errorf("%s: %s uses %s", name, function.Name, node.Name)
					}
				case *ast.AssignStmt:
					if changed := first(node.Lhs, isInPicture); changed != nil {
						t.Errorf("%s: %s changes the picture", name, function.Name)
					}
				}
				return true
			})
		}
	}
}

// isInPicture reports whether an expression is a field of a picture, a process or a subject, by their usual names.
func isInPicture(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.IndexExpr:
		return isInPicture(e.X)
	case *ast.SelectorExpr:
		root, ok := e.X.(*ast.Ident)
		return ok && strings.Contains(" p proc s ", " "+root.Name+" ") || isInPicture(e.X)
	}
	return false
}
