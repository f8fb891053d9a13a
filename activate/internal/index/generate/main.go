// Command generate writes the built-in catalog's tables from an index, which is a folder or a URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gpuenv/activate/internal/index"
	"gpuenv/fetch"
	"gpuenv/resolver/catalog"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: generate INDEX OUTPUT-FOLDER")
		os.Exit(2)
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func generate(source, folder string) error {
	var c catalog.Catalog
	reader := index.Reader{Client: &fetch.Client{}, Sources: []string{source}}
	if err := errors.Join(reader.Extend(context.Background(), &c, catalog.Products())); err != nil {
		return err
	}
	if len(c.Names()) == 0 {
		return fmt.Errorf("%s has no manifests; name the folder that holds cuda/redist", source)
	}
	builds, manifests := c.Encode()
	return errors.Join(
		os.WriteFile(filepath.Join(folder, "builds.tsv"), []byte(builds), 0o666),
		os.WriteFile(filepath.Join(folder, "manifests.tsv"), []byte(manifests), 0o666),
	)
}
