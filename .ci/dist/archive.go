package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// stamp is the time of every packed file.
var stamp = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// must is for writes to memory, which fail only through a mistake in this program.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func modeOf(name string) fs.FileMode {
	if strings.HasSuffix(name, "/bin/gpuenv") || strings.HasSuffix(name, "/scripts/gpuenv") {
		return 0o755
	}
	return 0o644
}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(data)
	must(err)
	must(writer.Close())
	return packed.Bytes()
}

func tarball(all files) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	listed := map[string]bool{}
	for _, name := range all.names() {
		for i, letter := range name {
			if folder := name[:i+1]; letter == '/' && !listed[folder] { // dpkg makes no folder by itself
				listed[folder] = true
				must(writer.WriteHeader(&tar.Header{Name: folder, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: stamp}))
			}
		}
		must(writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(all[name])), Mode: int64(modeOf(name)), ModTime: stamp}))
		_, err := writer.Write(all[name])
		must(err)
	}
	must(writer.Close())
	return compress(packed.Bytes())
}

func zipFile(all files) []byte {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, name := range all.names() {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: stamp}
		header.SetMode(modeOf(name))
		entry, err := writer.CreateHeader(header)
		must(err)
		_, err = entry.Write(all[name])
		must(err)
	}
	must(writer.Close())
	return packed.Bytes()
}

func arMember(name string, data []byte) string {
	return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8s%-10d`\n%s%s", name, stamp.Unix(), 0, 0, "100644", len(data), data, strings.Repeat("\n", len(data)%2))
}
