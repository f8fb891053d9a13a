package activate

// GCCLimit is the newest GCC major that the toolkit in a folder accepts, or 0 if its headers do not say.
func GCCLimit(toolkit string) int { return newestGCC(toolkit) }
