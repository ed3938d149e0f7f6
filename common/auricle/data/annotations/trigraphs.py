"""Praat's backslash trigraphs, such as \\ct for an open o. Files hold them as typed, and Praat shows the letter."""

import re

# Each with its code point, as Praat 6 converts it.
_TABLE = """
!d=A1 "l=201C "p=2033 "r=201D '1=2C8 '2=2CC '^=301 'a=27 'p=2032 +-=B1 +v=31F --=2013 ->=2192 -^=304 -h=AD -m=2212
-v=320 ..=22EF .3=2234 .c=B7 .f=2D1 /d=2215 0^=30A 0v=325 3v=339 9+=5E2 9-=2A2 9e=295 :-=F7 :^=308 :f=2D0 :v=324
<-=2190 <<=AB <==21D0 <>=2194 <_=2264 =/=2260 =3=2261 =>=21D2 =~=2245 >>=BB >_=2265 ?+=5D0 ?-=2A1 ?d=BF ?g=294 A"=C4
A'=C1 A;=104 A^=C2 A`=C0 Ae=C6 Al=391 Ao=C5 At=2200 A~=C3 B+=5D1 Be=392 C%=5E5 C'=106 C+=5E6 C,=C7 C<=10C Ci=3A7
D+=5D3 D-=110 D<=10E De=394 Dv=33B E"=CB E'=C9 E;=118 E<=11A E^=CA E`=C8 Ep=395 Er=2203 Et=397 FI=FB01 FL=FB02
Fi=3A6 G+=5D2 G<=1E6 G^=29B Ga=393 H+=5D4 I"=CF I'=CD I^=CE I`=CC Io=399 J+=5D9 K%=5DA K+=5DB Ka=39A L+=5DC L/=141
La=39B Lp=A3 M%=5DD M+=5DE Mu=39C N%=5DF N'=143 N+=5E0 N<=147 N^=306 Nu=39D Nv=32A N~=D1 O"=D6 O'=D3 O.=298 O/=D8
O:=150 O^=D4 O`=D2 Oe=276 Om=3A9 On=39F O|=2205 O~=D5 P%=5E3 P+=5E4 Pi=3A0 Ps=3A8 Q+=5E7 R+=5E8 R<=158 Ro=3A1 S'=15A
S+=5E1 S<=160 SS=A7 Si=3A3 T(=318 T)=319 T+=5EA T<=164 TM=2122 T^=31D Ta=3A4 Te=398 Th=DE Tt=22A5 Tv=31E U"=DC U'=DA
U:=170 U^=DB U`=D9 Uo=16E Up=3A5 Uv=33A V+=5D5 Vr=221A W+=5E9 X+=5D7 Xi=39E Y"=178 Y'=DD Y+=5D8 Y==A5 Z!=17B Z'=179
Z+=5D6 Z<=17D Ze=396 [f=5B ]f=5D ^#=21D1 ^9=2C1 ^?=2C0 ^G=1DAD ^H=2B1 ^M=1D5A ^N=1D51 ^Y=1DA3 ^^=302 ^f=1DA0 ^g=2E0
^h=2B0 ^j=2B2 ^l=2E1 ^m=1D50 ^n=207F ^s=2E2 ^w=2B7 ^x=2E3 ^y=2B8 ^|=2191 _#=21D3 _u=203F _|=2193 `^=300 a"=E4 a'=E1
a;=105 a^=E2 a_=AA a`=E0 ab=252 ae=E6 al=3B1 an=2227 ao=E5 ap=2BC as=251 at=250 ay=252 a~=E3 b^=253 bc=299 be=3B2
bf=3B2 bs=5C bu=2022 c'=107 c,=E7 c/=A2 c<=10D c==2282 cE=5B5 cc=255 cf=3C7 ci=3C7 cl=2663 cn=31A co=A9 ct=254 cu=A4
cv=31C d-=111 d.=256 d<=10F d^=257 dd=2202 de=3B4 dg=B0 dh=F0 di=2666 dq=5BC e"=EB e'=E9 e-=258 e;=119 e<=11B
e==2208 e^=EA e`=E8 ef=25B ep=3B5 eq=21D4 er=25C et=3B7 eu=20AC f.=27D f2=3D5 f5=2740 fd=192 ff=278 fh=27E fi=3C6
g<=1E7 g^=260 ga=3B3 gc=262 gf=263 gs=261 h-=127 hI=5B4 hO=5B9 h^=266 hc=29C he=2665 hj=267 hr=2DE hs=28A ht=265
i"=EF i'=ED i-=268 i^=EE i`=EC ic=26A id=27F in=222B io=3B9 ir=285 j-=25F j^=284 jc=29D ka=3BA kb=25E l-=26C l.=26D
l/=142 la=3BB lc=29F li=361 lz=26E l~=26B mj=271 ml=270 mt=26F mu=3BC n'=144 n.=273 n<=148 nc=274 ng=14B ni=2229
nj=272 no=AC nu=3BD nv=32F n~=F1 o"=F6 o'=F3 o+=2295 o-=275 o/=F8 o2=3D6 o:=151 o^=F4 o_=BA o`=F2 oc=221D oe=153
om=3C9 on=3BF oo=221E or=2228 ox=2297 o~=F5 pA=5B7 pf=261E pi=3C0 ps=3C8 qA=5B8 qU=5BB r.=27B r<=159 rc=280 re=AE
rh=264 ri=281 rl=27A ro=3C1 rt=279 s'=15B s.=282 s2=3C2 s<=161 sE=5B6 sU=FB35 sh=283 si=3C3 sp=2660 sr=25A ss=DF
su=2211 sw=259 t.=288 t2=3D1 t<=165 tS=2A7 ta=3C4 te=3B8 tf=3B8 th=FE tm=2122 ts=2A6 u"=FC u'=FA u-=289 u:=171 u^=FB
u`=F9 un=5F uo=16F up=3C5 uu=222A vO=FB4B v^=30C vs=28B vt=28C wt=28D xi=3BE xx=D7 y"=FF y'=FD yc=28F yt=28E z!=17C
z'=17A z.=290 z<=17E zc=291 ze=3B6 zh=292 |-=1C2 |1=1C0 |2=1C1 |f=7C |v=329 ||=B6 ~<=334 ~^=303 ~v=330 ~~=2248
"""
_LETTERS = {entry[:2]: chr(int(entry[3:], 16)) for entry in _TABLE.split()}
_LETTERS |= {f"{mark} ": mark for mark in "%#^_"}  # alone, these switch Praat's styles
_TRIGRAPH = re.compile(r"\\([^\\]{2})")


def from_trigraphs(text: str) -> str:
    """The text as Praat shows it."""
    return _TRIGRAPH.sub(lambda match: _LETTERS.get(match[1], match[0]), text)


def to_trigraphs(text: str) -> str:
    """What Praat shows as this text."""
    return _TRIGRAPH.sub(lambda match: rf"\bs{match[1]}" if match[1] in _LETTERS else match[0], text)
