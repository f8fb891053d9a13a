// Package project finds a project, reads its files and keeps its lock fresh.
package project
