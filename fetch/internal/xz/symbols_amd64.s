//go:build !purego

// The LZMA symbol loop. symbols.go says the same in Go, and tests hold the two together.
//
// It writes below OUT_END + 16 and reads from HISTORY - 1 on: every distance and length is checked
// before the copy. It reads at most one symbol past the packed data, for which the model has room.

#include "go_asm.h"
#include "textflag.h"

#define MODEL BX
#define IN    SI
#define OUT   DI
#define RANGE R8
#define CODE  R9
#define STATE R10
#define NODE  R11 // in the tree being walked
#define TREE  R12 // the address of that tree
#define PROB  DX  // the probability of NODE
#define VALUE R15 // the position, then the length
// AX, CX, R13 and R14 are scratch.

#define IN_END  0(SP)
#define OUT_END 8(SP)
#define HISTORY 16(SP) // the address of the oldest byte

#define REP0 (model_reps+0)(MODEL)
#define REP1 (model_reps+4)(MODEL)
#define REP2 (model_reps+8)(MODEL)
#define REP3 (model_reps+12)(MODEL)

// The jump skips the four instructions after it.
#define NORMALIZE \
	CMPL RANGE, $0x1000000; \
	JCC  5(PC);             \
	SHLL $8, CODE;          \
	SHLL $8, RANGE;         \
	MOVB (IN), CODE;        \
	INCQ IN

// CHOOSE decodes a bit that decides what comes next. It falls through for a 0; the label must start with CHOSE_ONE.
#define CHOOSE(prob, one) \
	MOVWLZX prob, PROB;      \
	NORMALIZE;               \
	MOVL    RANGE, AX;       \
	SHRL    $11, AX;         \
	IMULL   PROB, AX;        \
	CMPL    CODE, AX;        \
	JCC     one;             \
	MOVL    AX, RANGE;       \
	LEAL    -2017(PROB), AX; \
	SARL    $5, AX;          \
	SUBL    AX, PROB;        \
	MOVW    PROB, prob

#define CHOSE_ONE(prob) \
	SUBL AX, RANGE; \
	SUBL AX, CODE;  \
	MOVL PROB, AX;  \
	SHRL $5, AX;    \
	SUBL AX, PROB;  \
	MOVW PROB, prob

// SPLIT decodes a bit by PROB without a branch, and leaves the carry set for a 0.
#define SPLIT \
	NORMALIZE;           \
	MOVL    RANGE, AX;   \
	SHRL    $11, RANGE;  \
	IMULL   PROB, RANGE; \
	MOVL    CODE, CX;    \
	SUBL    RANGE, AX;   \
	SUBL    RANGE, CODE; \
	CMOVLCC AX, RANGE;   \
	CMOVLCS CX, CODE

// STEP follows SPLIT: it moves NODE to its child, and adapts the probability at TREE[index].
#define STEP(index) \
	LEAL    -2017(PROB), AX; \
	CMOVLCC PROB, AX;        \
	MOVL    index, CX;       \
	LEAL    (NODE)(NODE*1), NODE; \
	SBBL    $-1, NODE;       \
	SARL    $5, AX;          \
	SUBL    AX, PROB;        \
	MOVW    PROB, (TREE)(CX*2)

#define ROOT \
	MOVL    $1, NODE; \
	MOVWLZX 2(TREE), PROB

// BRANCH loads both children's probabilities before the bit is known, which hides the load's delay.
#define BRANCH \
	MOVWLZX (TREE)(NODE*4), R13;  \
	MOVWLZX 2(TREE)(NODE*4), R14; \
	SPLIT;                        \
	CMOVLCC R14, R13;             \
	STEP(NODE);                   \
	MOVL    R13, PROB

#define LEAF \
	SPLIT; \
	STEP(NODE)

#define TREE3 ROOT; BRANCH; BRANCH; LEAF
#define TREE4 ROOT; BRANCH; BRANCH; BRANCH; LEAF
#define TREE6 ROOT; BRANCH; BRANCH; BRANCH; BRANCH; BRANCH; LEAF
#define TREE8 ROOT; BRANCH; BRANCH; BRANCH; BRANCH; BRANCH; BRANCH; BRANCH; LEAF

// MATCHED decodes a bit of the literal after a match. VALUE is the byte that would have continued
// the match, shifting up. R13 is 0x100 while the two agree, and 0 from then on.
#define MATCHED \
	ADDL    VALUE, VALUE;         \
	LEAL    (NODE)(R13*1), R14;   \
	MOVL    R13, STATE;           \
	ANDL    VALUE, R13;           \
	ADDL    R13, R14;             \
	XORL    R13, STATE;           \
	MOVWLZX (TREE)(R14*2), PROB;  \
	SPLIT;                        \
	CMOVLCS STATE, R13;           \
	STEP(R14)

#define ADVANCE(afterLiteral, afterMatch) \
	CMPL    STATE, $const_literalStates; \
	MOVL    $afterLiteral, STATE;        \
	MOVL    $afterMatch, AX;             \
	CMOVLCC AX, STATE

// LENGTH turns the position in VALUE into a length, by the coder at TREE.
#define LENGTH(longer, longest, short, done) \
	CHOOSE((TREE), longer);                     \
	SHLL $4, VALUE;                             \
	LEAQ (2*const_lenLow)(TREE)(VALUE*1), TREE; \
	MOVL $(2-8), VALUE;                         \
	JMP  short;                                 \
longest:                                     \
	CHOSE_ONE(2(TREE));                         \
	ADDQ $(2*const_lenHigh), TREE;              \
	TREE8;                                      \
	LEAL (18-256)(NODE), VALUE;                 \
	JMP  done;                                  \
longer:                                      \
	CHOSE_ONE((TREE));                          \
	CHOOSE(2(TREE), longest);                   \
	SHLL $4, VALUE;                             \
	LEAQ (2*const_lenMid)(TREE)(VALUE*1), TREE; \
	MOVL $(10-8), VALUE;                        \
short:                                       \
	TREE3;                                      \
	ADDL NODE, VALUE;                           \
done:

#define BY_STATE(group) (model_probs+2*group)(MODEL)(STATE*2)
#define BY_POSITION(group) (model_probs+2*group)(MODEL)(R13*2)

// reversed holds each five-bit number backwards.
DATA reversed<>+0(SB)/8, $0x1c0c140418081000
DATA reversed<>+8(SB)/8, $0x1e0e16061a0a1202
DATA reversed<>+16(SB)/8, $0x1d0d150519091101
DATA reversed<>+24(SB)/8, $0x1f0f17071b0b1303
GLOBL reversed<>(SB), RODATA|NOPTR, $32

// func decodeSymbols(m *model, window []byte, from, to int) bool
TEXT ·decodeSymbols(SB), NOSPLIT, $32-49
	MOVQ m+0(FP), MODEL
	MOVQ window_base+8(FP), AX
	MOVQ from+32(FP), OUT
	ADDQ AX, OUT
	MOVQ to+40(FP), CX
	ADDQ AX, CX
	MOVQ CX, OUT_END
	ADDQ $const_margin, AX
	MOVQ AX, HISTORY
	LEAQ model_packed(MODEL), IN
	MOVQ model_end(MODEL), AX
	ADDQ IN, AX
	MOVQ AX, IN_END
	ADDQ model_next(MODEL), IN
	MOVL model_rng(MODEL), RANGE
	MOVL model_code(MODEL), CODE
	MOVL model_state(MODEL), STATE

	PCALIGN $32
symbol:
	CMPQ OUT, OUT_END
	JCC  finished
	CMPQ IN, IN_END
	JHI  invalid
	MOVQ OUT, R14
	SUBQ HISTORY, R14
	MOVL model_positionMask(MODEL), VALUE
	ANDL R14, VALUE
	MOVL STATE, R13
	SHLL $4, R13
	ADDL VALUE, R13
	CHOOSE(BY_POSITION(const_probIsMatch), match)

	// A literal's tree goes by the position and the top bits of the byte before.
	ANDL    model_literalMask(MODEL), R14
	SHLL    $8, R14
	MOVBLZX -1(OUT), AX
	ORL     AX, R14
	MOVL    model_contextBits(MODEL), CX
	SHLL    CX, R14
	ANDL    $~0xff, R14
	LEAL    (R14)(R14*2), R14
	LEAQ    (model_probs+2*const_probLiteral)(MODEL)(R14*2), TREE
	CMPL    STATE, $const_literalStates
	JCC     matchedLiteral
	XORL    AX, AX
	SUBL    $3, STATE
	CMOVLCS AX, STATE
	TREE8
	MOVB    NODE, (OUT)
	INCQ    OUT
	JMP     symbol

matchedLiteral:
	LEAL    -6(STATE), AX
	CMPL    STATE, $10
	LEAL    -3(STATE), STATE
	CMOVLCC AX, STATE
	MOVL    STATE, 24(SP) // MATCHED borrows its register
	MOVL    REP0, AX
	NOTQ    AX
	MOVBLZX (OUT)(AX*1), VALUE
	MOVL    $0x100, R13
	MOVL    $1, NODE
	MATCHED; MATCHED; MATCHED; MATCHED; MATCHED; MATCHED; MATCHED; MATCHED
	MOVL    24(SP), STATE
	MOVB    NODE, (OUT)
	INCQ    OUT
	JMP     symbol

match:
	CHOSE_ONE(BY_POSITION(const_probIsMatch))
	CHOOSE(BY_STATE(const_probIsRep), repeat)
	ADVANCE(7, 10)
	MOVL REP2, AX
	MOVL AX, REP3
	MOVL REP1, AX
	MOVL AX, REP2
	MOVL REP0, AX
	MOVL AX, REP1
	LEAQ (model_probs+2*const_probMatchLen)(MODEL), TREE
	LENGTH(matchLonger, matchLongest, matchShort, matchLength)

	MOVL    $5, AX
	CMPL    VALUE, AX
	CMOVLCS VALUE, AX
	SHLL    $7, AX
	LEAQ    (model_probs+2*const_probSlot-2*128)(MODEL)(AX*1), TREE
	TREE6
	LEAL    -64(NODE), R13 // the slot, which is the distance if below 4
	CMPL    R13, $4
	JCS     newDistance
	MOVL    R13, R14
	SHRL    $1, R14
	ANDL    $1, R13
	ORL     $2, R13
	CMPL    NODE, $(64+14)
	JCS     near

	SUBL $5, R14
directBit:
	NORMALIZE
	SHRL    $1, RANGE
	MOVL    CODE, AX
	LEAL    (R13)(R13*1), R13
	SUBL    RANGE, CODE
	CMOVLCS AX, CODE
	SBBL    $-1, R13
	DECL    R14
	JNE     directBit

	SHLL $4, R13
	MOVL R13, REP0
	LEAQ (model_probs+2*const_probAlign)(MODEL), TREE
	TREE4
	ADDL NODE, NODE

lowBits:
	// NODE holds the distance's low bits backwards, from bit 4 down.
	ANDL    $31, NODE
	LEAQ    reversed<>(SB), AX
	MOVBLZX (AX)(NODE*1), R13
	ORL     REP0, R13

newDistance:
	MOVL R13, REP0

copy:
	// R13 is the distance less one, and VALUE the length.
	CMPL R13, model_dictionary(MODEL)
	JCC  invalid
	MOVQ OUT, AX
	SUBQ HISTORY, AX
	CMPQ R13, AX
	JCC  invalid
	MOVQ OUT, CX
	ADDQ VALUE, OUT
	CMPQ OUT, OUT_END
	JHI  invalid
	CMPL R13, $15
	NOTQ R13
	JCS  overlapping

copy16:
	MOVOU (CX)(R13*1), X0
	MOVOU X0, (CX)
	ADDQ  $16, CX
	CMPQ  CX, OUT
	JCS   copy16
	JMP   symbol

overlapping:
	CMPQ R13, $-8
	JGT  tight

copy8:
	MOVQ (CX)(R13*1), AX
	MOVQ AX, (CX)
	ADDQ $8, CX
	CMPQ CX, OUT
	JCS  copy8
	JMP  symbol

tight:
	CMPQ R13, $-1
	JEQ  run

copy1:
	MOVBLZX (CX)(R13*1), AX
	MOVB    AX, (CX)
	INCQ    CX
	CMPQ    CX, OUT
	JCS     copy1
	JMP     symbol

run:
	MOVBLZX -1(CX), AX
	MOVQ    $0x0101010101010101, DX
	IMULQ   DX, AX

fill:
	MOVQ AX, (CX)
	MOVQ AX, 8(CX)
	ADDQ $16, CX
	CMPQ CX, OUT
	JCS  fill
	JMP  symbol

near:
	LEAL -1(R14), CX // the number of low bits, 1 to 5
	SHLL CX, R13
	MOVL R13, REP0
	MOVL CX, 24(SP)
	MOVL CX, 28(SP)
	SHLL $6, NODE
	LEAQ (model_probs+2*const_probNear-(64+4)*64)(MODEL)(NODE*1), TREE
	ROOT

nearBit:
	BRANCH
	DECL 24(SP)
	JNE  nearBit
	MOVL $5, CX
	SUBL 28(SP), CX
	SHLL CX, NODE
	JMP  lowBits

repeat:
	CHOSE_ONE(BY_STATE(const_probIsRep))
	CHOOSE(BY_STATE(const_probIsRep0), older)
	CHOOSE(BY_POSITION(const_probIsLongRep0), longRep0)
	ADVANCE(9, 11)
	MOVL $1, VALUE
	MOVL REP0, R13
	JMP  copy

longRep0:
	CHOSE_ONE(BY_POSITION(const_probIsLongRep0))
	JMP repeatLength

older:
	CHOSE_ONE(BY_STATE(const_probIsRep0))
	CHOOSE(BY_STATE(const_probIsRep1), olderStill)
	MOVL REP1, R13
	JMP  promote

olderStill:
	CHOSE_ONE(BY_STATE(const_probIsRep1))
	CHOOSE(BY_STATE(const_probIsRep2), oldest)
	MOVL REP2, R13
	JMP  promoteFurther

oldest:
	CHOSE_ONE(BY_STATE(const_probIsRep2))
	MOVL REP3, R13
	MOVL REP2, AX
	MOVL AX, REP3

promoteFurther:
	MOVL REP1, AX
	MOVL AX, REP2

promote:
	MOVL REP0, AX
	MOVL AX, REP1
	MOVL R13, REP0

repeatLength:
	ADVANCE(8, 11)
	LEAQ (model_probs+2*const_probRepLen)(MODEL), TREE
	LENGTH(repeatLonger, repeatLongest, repeatShort, repeatDone)
	MOVL REP0, R13
	JMP  copy

finished:
	LEAQ model_packed(MODEL), AX
	SUBQ AX, IN
	MOVQ IN, model_next(MODEL)
	MOVL RANGE, model_rng(MODEL)
	MOVL CODE, model_code(MODEL)
	MOVL STATE, model_state(MODEL)
	MOVB $1, ret+48(FP)
	RET

invalid:
	MOVB $0, ret+48(FP)
	RET
