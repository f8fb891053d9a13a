// Command gpuenv gives each project its own locked stack of GPU libraries.
package main

import (
	"os"

	"gpuenv/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
