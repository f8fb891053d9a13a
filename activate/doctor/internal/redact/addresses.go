package redact

import (
	"net/netip"
	"strings"
)

var (
	dottedNumbers = pattern(`\d+(?:\.\d+){3,}`)
	colonGroups   = pattern(`[\w.]*:[\w.]*:[\w.:]*`)

	beforeAddress = pattern(`(?i)(?://|://[^/\s]*@|::ffff:|\b(?:eth|en|ib|bond|wl|docker|hsn|br-|veth)\w*:` +
		`|(?:addr|address|\bip|host|hostname|\binet|peer|server|endpoint|gateway|\bnode|\bssh|\bping)['"]?[ =:]+['"]?` +
		`|\b(?:ssh|scp) .*@|(?:connect\w*|route) (?:to|from) )$`)
	afterAddress = pattern(`^(?::\d{2,5}\b|<\d+>|['"]?, \d{4,5}\)| port \d|:[~/])`)

	beforeVersion = pattern(`(?i)(?:[=<>~!]=|\.so\.|[a-z\d][-_]|(?:version|release)\w*['"]?(?: is)?[ =:]+['"(]?` +
		`|\b(?:` + products + `)[\w-]*[ \t|=@/:(]+)$`)
	aboutVersions = pattern(`(?i)` + products + `|\.so\b|version|\block|wheel|\bneeds\b|installed`)
)

// products matches the start of the names of what has a version of four numbers.
const products = `cuda|cudnn|cublas|cufft|cufile|curand|cusolver|cusparse|cutensor|cudss|npp|nvjpeg|nvcomp|nvinfer` +
	`|cuquantum|tensorrt|nvidia|opencv`

func findAddresses(text string) []span {
	return append(findIPv6(text), findIPv4(text)...)
}

// findIPv4 tells addresses from versions by the words around them, here or wherever else the same numbers stand.
func findIPv4(text string) []span {
	var spans, unclear []span
	addresses, versions := map[string]bool{}, map[string]bool{}
	for _, m := range dottedNumbers().FindAllStringIndex(text, -1) {
		s, numbers := span{m[0], m[1], address}, text[m[0]:m[1]]
		ip, err := netip.ParseAddr(numbers)
		if err != nil || namesNobody(ip) || isLetter(byteAt(text, s.start-1)) {
			continue
		}
		switch left, right := before(text, s.start), after(text, s.end); {
		case beforeAddress().MatchString(left) || afterAddress().MatchString(right):
			addresses[numbers] = true
			spans = append(spans, s)
		case !couldBeVersion(ip):
			if !strings.HasSuffix(left, "==") && !strings.HasSuffix(left, ".so.") {
				spans = append(spans, s)
			}
		case beforeVersion().MatchString(left):
			versions[numbers] = true
		default:
			unclear = append(unclear, s)
		}
	}
	for _, s := range unclear {
		numbers := text[s.start:s.end]
		line := before(text, s.start) + after(text, s.end)
		seemsVersion := versions[numbers] || aboutVersions().MatchString(line)
		if addresses[numbers] || isLikelierAddress(numbers) && !seemsVersion {
			spans = append(spans, s)
		}
	}
	return spans
}

// couldBeVersion is true of numbers such as cuDNN's 8.9.2.26, TensorRT's 10.16.0.72 and cuQuantum's year and month.
func couldBeVersion(ip netip.Addr) bool {
	numbers := ip.As4()
	return !isLikelierAddress(ip.String()) || numbers[0] < 40 && numbers[1] < 20
}

// isLikelierAddress judges numbers that could be either, and that no word explains.
// CUDA's libraries have majors below 20, and of those only 10 starts a private network.
func isLikelierAddress(numbers string) bool {
	first := netip.MustParseAddr(numbers).As4()[0]
	return first == 10 || first >= 20
}

// namesNobody is true of loopback, of 0.0.0.0 and of a netmask.
func namesNobody(ip netip.Addr) bool {
	isMask := ip.Is4() && ip.As4()[0] == 255
	return ip.IsLoopback() || ip.IsUnspecified() || isMask
}

func findIPv6(text string) []span {
	var spans []span
	for _, m := range colonGroups().FindAllStringIndex(text, -1) {
		whole := strings.TrimRight(text[m[0]:m[1]], ".")
		_, afterInterface, _ := strings.Cut(whole, ":") // as in eth0:fe80::1
		for _, candidate := range []string{whole, afterInterface} {
			start := m[0] + len(whole) - len(candidate)
			if length := lengthOfIPv6(candidate); length > 0 {
				spans = append(spans, span{start, start + length, address})
				break
			}
		}
	}
	return spans
}

// lengthOfIPv6 measures the address at the start of text, which a colon or a port may follow. It is 0 for none.
func lengthOfIPv6(text string) int {
	for _, candidate := range []string{text, text[:max(0, strings.LastIndexByte(text, ':'))]} {
		ip, err := netip.ParseAddr(candidate)
		if err != nil || !ip.Is6() || ip.Is4In6() {
			continue
		}
		// Only these ranges are in use, which leaves out C++ names such as c10::add.
		isGlobal := ip.As16()[0]&0xe0 == 0x20
		if isGlobal || ip.IsPrivate() || ip.IsLinkLocalUnicast() {
			return len(candidate)
		}
	}
	return 0
}
