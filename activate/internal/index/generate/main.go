// Command generate writes the built-in catalog's tables from an index, which is a folder or a URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gpuenv/activate/internal/index"
	"gpuenv/activate/report"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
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
	address := artifact.NewAddress(source).Trusted()
	reader := index.Reader{
		Client: &fetch.Client{}, Index: address, Sources: []artifact.Address{address},
		Report: &report.Reporter{Out: os.Stderr},
	}
	gaps, err := reader.Extend(context.Background(), &c, catalog.Products())
	for _, gap := range gaps {
		err = errors.Join(err, gap.Cause)
	}
	if err != nil {
		return err
	}
	if len(c.Names()) == 0 {
		return fmt.Errorf("%s has no manifests; name the folder that holds cuda/redist", address)
	}
	builds, manifests := c.Encode()
	return errors.Join(
		os.WriteFile(filepath.Join(folder, "builds.tsv"), []byte(builds), 0o666),
		os.WriteFile(filepath.Join(folder, "manifests.tsv"), []byte(manifests), 0o666),
	)
}
