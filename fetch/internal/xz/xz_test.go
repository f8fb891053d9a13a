package xz

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	library "github.com/mikelolasagasti/xz"
)

var loops = map[string]symbolLoop{"native": decodeSymbols, "portable": decodePortably}

// mixed has text, noise, runs, short periods and repeats from near and far, to reach every kind of symbol and chunk.
func mixed(size int) []byte {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	data := []byte("gpuenv")
	for len(data) < size {
		switch length := 1 + random.IntN(1<<random.IntN(10)); random.IntN(4) {
		case 0:
			for range length / 8 {
				data = append(data, byte(random.IntN(1<<random.IntN(9))))
			}
		case 1:
			data = fmt.Appendf(data, "kernel_%d(%d);", random.IntN(50), random.IntN(9))
		default:
			distance := 1 + random.IntN(min(len(data), 1<<random.IntN(23)))
			for range length {
				data = append(data, data[len(data)-distance])
			}
		}
		if random.IntN(20000) == 0 {
			for range 25000 {
				data = binary.LittleEndian.AppendUint64(data, random.Uint64())
			}
		}
	}
	return data[:size]
}

func compress(t testing.TB, data []byte, options string) []byte {
	if _, err := exec.LookPath("xz"); err != nil {
		t.Skip("xz is not installed")
	}
	cmd := exec.Command("xz", strings.Fields(options)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(data), os.Stderr
	packed, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func decompress(packed []byte, loop symbolLoop) ([]byte, error) {
	r := newReader(bufio.NewReader(bytes.NewReader(packed)), loop)
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, 32<<20))
}

func TestReadsWhatXZWrites(t *testing.T) {
	for options, size := range map[string]int{
		"-0 -T1":                                             11 << 20, // the window slides
		"-1 -T2 --block-size=300KiB":                         2 << 20,
		"-1 -T1 --block-size=300KiB":                         1 << 20, // blocks without sizes
		"-6 -T1 --check=sha256":                              1 << 20,
		"-T1 --check=none --lzma2=lc=0,lp=4,pb=4":            200_000,
		"-T1 --check=crc32 --lzma2=lc=4,lp=0,pb=0,dict=4KiB": 200_000,
		"-T1 --lzma2=lc=2,lp=2,pb=1":                         200_000,
		"-0":                                                 0,
		"-0 -T2":                                             1,
	} {
		want := mixed(size)
		packed := compress(t, want, options)
		for name, loop := range loops {
			if got, err := decompress(packed, loop); err != nil || !bytes.Equal(got, want) {
				t.Errorf("xz %s, %s loop: %d bytes of %d, error %v", options, name, len(got), size, err)
			}
		}
	}
}

func TestStreamsMayFollowEachOther(t *testing.T) {
	packed := bytes.Join([][]byte{compress(t, []byte("one "), "-0"), compress(t, []byte("two"), "-0 -T2"), nil}, make([]byte, 8))
	if got, err := decompress(packed, decodeSymbols); err != nil || string(got) != "one two" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := decompress(append(packed, 0), decodeSymbols); err == nil {
		t.Error("padding that is no multiple of four was accepted")
	}
}

func TestFiltersGoToTheLibrary(t *testing.T) {
	want := mixed(100_000)
	for _, options := range []string{"--x86 --lzma2=preset=0", "--delta --lzma2=preset=0 -T2"} {
		r, err := NewReader(bytes.NewReader(compress(t, want, options)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
			t.Errorf("xz %s: %v", options, err)
		}
	}
}

func TestEveryCutAndFlipIsNoticed(t *testing.T) {
	for _, options := range []string{"-0 -T1", "-0 -T2 --block-size=1500"} {
		packed := compress(t, mixed(4000), options)
		for i := range packed {
			flipped := bytes.Clone(packed)
			flipped[i] ^= 1 << (i % 8)
			if _, err := decompress(packed[:i], decodeSymbols); err == nil {
				t.Errorf("xz %s: a cut at %d passed", options, i)
			}
			if _, err := decompress(flipped, decodeSymbols); err == nil {
				t.Errorf("xz %s: a flip at %d passed", options, i)
			}
		}
	}
}

func TestHugeDictionaryIsRefused(t *testing.T) {
	packed := compress(t, []byte("x"), "-0 -T1")
	header := packed[streamHeaderSize:][:12]
	header[4] = 40
	binary.LittleEndian.PutUint32(header[8:], crc32.ChecksumIEEE(header[:8]))
	if _, err := decompress(packed, decodeSymbols); err == nil || !strings.Contains(err.Error(), "dictionary") {
		t.Errorf("got %v", err)
	}
}

func TestCloseGivesAllMemoryBack(t *testing.T) {
	for _, options := range []string{"-0 -T1", "-0 -T2 --block-size=100KiB"} {
		r := newReader(bufio.NewReader(bytes.NewReader(compress(t, make([]byte, 12<<20), options))), decodeSymbols)
		if _, err := r.Read(make([]byte, 10)); err != nil {
			t.Fatal(err)
		}
		r.Close()
		memory, total := budget()
		if !memory.TryAcquire(total) {
			t.Fatalf("xz %s: some of the budget is still taken", options)
		}
		memory.Release(total)
	}
}

// FuzzAgainstLibrary wants the library's bytes from whatever is accepted. It has no checksum to hide behind.
func FuzzAgainstLibrary(f *testing.F) {
	for _, options := range []string{"-0 -T1", "-0 -T2 --block-size=1000", "--lzma2=lc=1,lp=3,pb=0,dict=4KiB"} {
		f.Add(compress(f, mixed(3000), options+" --check=none"))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		got, err := decompress(packed, decodeSymbols)
		if err != nil {
			return
		}
		oracle, err := library.NewReader(bytes.NewReader(packed), maxDictionary)
		if err != nil {
			t.Fatalf("the library refuses it: %v", err)
		}
		if want, err := io.ReadAll(io.LimitReader(oracle, 32<<20)); err != library.ErrMemlimit && (err != nil || !bytes.Equal(got, want)) {
			t.Fatalf("the library gives other bytes, and %v", err)
		}
	})
}

// FuzzLoopsAgree decodes arbitrary bytes, which need not be valid, after some history. The guards around the window must stay untouched.
func FuzzLoopsAgree(f *testing.F) {
	random := rand.New(rand.NewPCG(2, 3))
	for range 300 {
		packed := make([]byte, random.IntN(300))
		for i := range packed {
			packed[i] = byte(random.Uint32() >> random.IntN(34))
		}
		f.Add(packed, byte(random.IntN(225)), uint16(random.IntN(1<<random.IntN(17))), uint16(random.IntN(1<<random.IntN(12))))
	}
	history := mixed(1 << 16)
	f.Fuzz(func(t *testing.T, packed []byte, properties byte, before, size uint16) {
		from := margin + int(before)
		to := from + int(size)
		run := func(loop symbolLoop) (*model, []byte, bool) {
			m := &model{dictionary: 1 << 20, rng: 1<<32 - 1}
			if !m.setProperties(properties) {
				m.setProperties(0x5d)
			}
			m.reset()
			m.next, m.end = 4, copy(m.packed[:maxPacked], packed)
			m.code = binary.BigEndian.Uint32(m.packed[:])
			window := make([]byte, to+2*margin)
			copy(window[margin:from], history)
			valid := loop(m, window[:to+margin], from, to)
			if !allZero(window[:margin]) || !allZero(window[to+margin:]) || !bytes.Equal(window[margin:from], history[:before]) {
				t.Fatal("it wrote outside its chunk")
			}
			return m, window[from:to], valid
		}
		native, nativeBytes, nativeValid := run(decodeSymbols)
		portable, portableBytes, portableValid := run(decodePortably)
		if nativeValid != portableValid || native.probs != portable.probs || nativeValid && (*native != *portable || !bytes.Equal(nativeBytes, portableBytes)) {
			t.Fatalf("the loops differ; valid: %v and %v", nativeValid, portableValid)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	data := mixed(8 << 20)
	packed := compress(b, data, "-1 -T1")
	for name, loop := range loops {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				decompress(packed, loop)
			}
		})
	}
}
