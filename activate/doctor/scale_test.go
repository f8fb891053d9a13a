//go:build linux

package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpuenv/activate"
	"gpuenv/activate/doctor"
	"gpuenv/activate/environ"
	"gpuenv/activate/project"
	"gpuenv/testdata/standin"
)

// bySize measures a command on projects whose virtualenvs have more and more packages. The time for each should not grow.
func bySize(b *testing.B, command func(project.Settings) error) {
	const site = ".venv/lib/python3.11/site-packages/"
	for _, count := range []int{500, 2000, 8000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			dir := b.TempDir()
			b.Setenv("GPUENV_SYSROOT", b.TempDir())
			settings := project.Settings{Dir: dir, Env: "default", Home: b.TempDir(), Index: b.TempDir(), Offline: true}
			standin.Index(b, settings.Index, "cudart@12.4")
			standin.Wheels(b, "cudart@12.4")[0].Install(b, filepath.Join(dir, ".venv"))
			files := standin.Tree{"gpuenv.toml": standin.Text("[libraries]\ncuda = \"12.4\"\n")}
			for i := range count {
				name := fmt.Sprint("package", i)
				info := site + name + "-1.0.dist-info/"
				metadata := fmt.Sprintf("Name: %s\nVersion: 1.0\nRequires-Dist: package%d\nRequires-Dist: nvidia-cuda-runtime-cu12==12.4.127\n", name, i/2)
				files[info+"METADATA"], files[info+"RECORD"] = standin.Text(metadata), standin.Text(name+".py,,\n")
			}
			// One package in fifty has a library that uses the GPU, as in real environments.
			library := standin.Object{Soname: "core.so", Needs: []string{"libcudart.so.12"}}.File(b)
			for i := 0; i < count; i += 50 {
				name := fmt.Sprint("package", i)
				files[site+name+"/core.so"] = library
				files[site+name+"-1.0.dist-info/RECORD"] = standin.Text(name + "/core.so,,\n")
			}
			files.Write(b, dir)
			if err := sync(b, settings); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				if err := command(settings); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/package")
		})
	}
}

func sync(b *testing.B, settings project.Settings) error {
	p, err := project.Open(settings)
	if err == nil {
		_, err = activate.Prepare(b.Context(), p, activate.Options{})
	}
	return err
}

func BenchmarkDoctor(b *testing.B) {
	bySize(b, func(settings project.Settings) error {
		_, err := doctor.Examine(doctor.Request{Settings: settings, Env: environ.Parse(os.Environ())})
		return err
	})
}

func BenchmarkSync(b *testing.B) {
	bySize(b, func(settings project.Settings) error { return sync(b, settings) })
}
